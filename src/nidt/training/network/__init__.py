"""Getting the informing network. Only the modules that train one import torch, and only when they run."""
