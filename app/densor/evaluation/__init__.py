"""How good a model is: the measurements, and the page that shows them."""
