"""The loss functions of word2vec."""
