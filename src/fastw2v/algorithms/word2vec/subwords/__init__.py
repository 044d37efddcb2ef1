"""word2vec with character n-grams, as in fastText (Bojanowski et al. 2017)."""
