"""word2vec (Mikolov et al. 2013). reference.py is the whole algorithm in plain NumPy.

The other modules are its compiled form. In reading order:

    model.py              hyperparameters, sampling tables and matrices
    worker.py             the training loop over one chunk of the corpus
    windows.py            subsampling and context windows
    architectures.py      skip-gram and CBOW
    step.py               the SGD step
    losses/               targets and score gradients, one module per loss
    gradient_clipping.py  the bound on a step's norm
"""
