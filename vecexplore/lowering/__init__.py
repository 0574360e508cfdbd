"""Any stage to the core ops that the back ends compile. It never optimizes."""
