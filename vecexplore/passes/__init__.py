"""One visible pass a file, in folders by subject. `registry` lists them."""
