"""Array types, compilation and other helpers that know nothing of the product."""
