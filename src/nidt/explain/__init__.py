"""What a person sees of a model. Everything here reads the fitted arrays or the parts of a prediction."""
