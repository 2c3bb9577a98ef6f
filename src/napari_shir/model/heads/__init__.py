"""The small models on tile features: read-outs, evidence maps and the tile scorer."""
