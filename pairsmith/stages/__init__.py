"""The methods' steps, and the recipes that chain them."""
