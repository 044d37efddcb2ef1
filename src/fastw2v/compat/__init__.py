"""The interfaces of other word2vec tools."""
