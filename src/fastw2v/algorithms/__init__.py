"""The training algorithms: word2vec and GloVe."""
