"""From a model's settings to requests, and the back ends that answer them."""
