"""The pattern driver, which records each rewrite and each reason for declining."""
