"""word2vec in plain NumPy. The contract tests compare every engine with this implementation."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

# Maps a center word to the output rows to score, and their labels: True for a positive example.
type TargetSampler = Callable[[int], tuple[np.ndarray, np.ndarray]]
# Maps scores and labels to the loss, and its negative gradient with respect to each score.
type LossFunction = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]


def iter_windows(
    line: np.ndarray, keep_probabilities: np.ndarray, radii: range, rng: np.random.Generator
) -> Iterator[tuple[int, np.ndarray]]:
    """Subsample `line`, and yield each center word with its context words."""
    line = line[rng.random(len(line)) < keep_probabilities[line]]
    for index, center in enumerate(line):
        radius = rng.choice(radii)
        contexts = np.append(line[max(index - radius, 0) : index], line[index + 1 :][:radius])
        if len(contexts):
            yield center, contexts


def create_negative_sampler(
    counts: np.ndarray, negative_count: int, rng: np.random.Generator, exponent: float = 0.75
) -> TargetSampler:
    """Return a sampler of the center word and noise words, drawn by `counts ** exponent`."""
    weights = counts.astype(float) ** exponent

    def sample_targets(center: int) -> tuple[np.ndarray, np.ndarray]:
        noise_words = rng.choice(len(counts), negative_count, p=weights / weights.sum())
        targets = np.append(center, noise_words[noise_words != center])
        return targets, targets == center

    return sample_targets


def compute_logistic_loss(
    scores: np.ndarray, labels: np.ndarray, noise_weight: float = 1.0, score_offset: float = 0.0
) -> tuple[float, np.ndarray]:
    """Return the loss and its negative gradients, which are 0 where the margin exceeds 6."""
    scores = scores + score_offset
    margins = np.where(labels, scores, -scores)
    score_gradients = (labels - 1 / (1 + np.exp(-scores))) * (margins <= 6)
    return np.logaddexp(0, -margins).sum(), score_gradients * np.where(labels, 1, noise_weight)


def train_vectors(
    inputs: np.ndarray,
    outputs: np.ndarray,
    windows: Sequence[tuple[int, np.ndarray]],
    sample_targets: TargetSampler,
    initial_learning_rate: float,
    *,
    is_cbow: bool = False,
    loss_function: LossFunction = compute_logistic_loss,
    max_step_norm: float = 0.4,
    multipliers: tuple[np.ndarray, np.ndarray] | None = None,
) -> list[float]:
    """Train `inputs` and `outputs` in place on the `windows` of all epochs; return their losses.

    `multipliers` are factors on the learning rate of each row of `inputs` and of `outputs`.
    """
    input_multipliers, output_multipliers = multipliers or map(np.ones, map(len, (inputs, outputs)))
    losses = []
    for index, (center, contexts) in enumerate(windows):
        learning_rate = initial_learning_rate * (1 - index / len(windows))
        targets, labels = sample_targets(center)
        hidden = inputs[contexts].mean(axis=0, keepdims=True) if is_cbow else inputs[contexts]
        loss, score_gradients = loss_function(hidden @ outputs[targets].T, labels)

        # Gradient clipping. A word that occurs k times in `contexts` is updated k times.
        multiplicity = (contexts == contexts[:, None]).sum(axis=1).mean()
        score_gradients *= min(learning_rate, max_step_norm / np.sqrt(loss * multiplicity))

        hidden_update = input_multipliers[contexts, None] * (score_gradients @ outputs[targets])
        np.add.at(inputs, contexts, hidden_update / (multiplicity if is_cbow else 1))
        np.add.at(
            outputs, targets, output_multipliers[targets, None] * (score_gradients.T @ hidden)
        )
        losses.append(loss)
    return losses
