"""The mathematics: networks, heads, and the families that pair them."""
