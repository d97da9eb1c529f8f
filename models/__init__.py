"""PyMC models. Nothing here imports the closed forms, so agreement between them is evidence."""
