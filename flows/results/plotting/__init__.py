"""`.plot()`: reducing a result to what a picture can hold, and drawing that with Matplotlib."""
