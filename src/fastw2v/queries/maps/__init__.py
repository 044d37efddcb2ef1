"""Maps of a whole model: a t-SNE layout, drawn as an image or as an interactive page."""
