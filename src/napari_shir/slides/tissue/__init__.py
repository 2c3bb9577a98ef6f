"""Finding a slide's tissue, its ink and its stain from a low-power overview."""
