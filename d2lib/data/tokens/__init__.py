"""Text to tokens, and tokens to ids: tokenizers and vocabularies."""
