"""Random numbers, the noise distribution, subsampling and the Huffman tree."""
