"""Holiday sets, and parsers for holiday files."""
