"""Syntax and verifiers. xDSL's ops serve where they are right; `registry` lists them all."""
