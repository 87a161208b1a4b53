"""An input or an object made a `Source`, and a store made an output."""
