"""The stages of a training run, for any method, engine and number of ranks."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from fastw2v.config.phrases import Phrases
from fastw2v.config.training import ModelSettings
from fastw2v.corpus.counted import CountedCorpus
from fastw2v.corpus.encoded import EncodedCorpus
from fastw2v.corpus.phrases.joining import join_phrases
from fastw2v.corpus.reader import read_corpus
from fastw2v.corpus.selection import NO_DROPPED_WORDS
from fastw2v.corpus.sharding import list_shardable_files
from fastw2v.corpus.sources.files import Source
from fastw2v.engines.base import TrainingEngine
from fastw2v.engines.factory import create_cpu_engine
from fastw2v.engines.subwords import SubwordEngine
from fastw2v.formats.checkpoint import Checkpoint
from fastw2v.io.outputs import StrPath, lock_outputs
from fastw2v.model.base import Model
from fastw2v.progress import ProgressCallback
from fastw2v.queries.vectors import Vectors
from fastw2v.system.communicator import SINGLE_PROCESS, Communicator
from fastw2v.system.parallel import limit_threads
from fastw2v.system.resources import get_work_directory, release_freed_memory
from fastw2v.system.signals import raise_on_stop_signals
from fastw2v.tokenizers.stop_words import list_removed_tokens
from fastw2v.training.checkpoints import resume
from fastw2v.training.checkpoints.manager import CheckpointManager
from fastw2v.training.config import TrainingConfig, select_basket_dim
from fastw2v.training.export import Exporter, TrainingResult, build_result, select_default_export
from fastw2v.training.reporting import Reporter
from fastw2v.training.trainer import Trainer
from fastw2v.training.untrained_words import zero_untrained_words
from fastw2v.training.warm_start.options import inherit_options
from fastw2v.training.warm_start.pretrained import (
    IN_MEMORY_NAME,
    PretrainedModel,
    check_tokenizer,
    compute_update_scale,
    copy_pretrained_rows,
    open_pretrained,
)

log = logging.getLogger(__name__)


class TrainingMethod(NamedTuple):
    settings_class: type[ModelSettings]
    create_model: Callable[..., Model]  # (corpus, settings, *, threads, temp_dir, progress)


class TrainingPipeline:
    """One training run. Every rank runs all stages; only rank 0 writes checkpoints and outputs."""

    def __init__(
        self,
        method: TrainingMethod,
        source: Source,
        output: StrPath | None,
        options: dict[str, Any],
        progress_callback: ProgressCallback,
        *,
        communicator: Communicator = SINGLE_PROCESS,
        create_engine: Callable[[Model, int, bool], TrainingEngine] = create_cpu_engine,
        create_exporter: Callable[..., Exporter] = Exporter,
    ) -> None:
        self._init_vectors: Any = options.get("init")
        if isinstance(self._init_vectors, Vectors):  # the recorded settings are plain data
            options = options | {"init": IN_MEMORY_NAME}
        self._method, self._source, self._output, self._options = method, source, output, options
        self._progress_callback = progress_callback
        self._communicator, self._create_engine = communicator, create_engine
        self._config = config = TrainingConfig(method.settings_class, options, communicator)
        self._reporter = Reporter(progress_callback)
        self._thread_count = communicator.resolve_thread_count(config.run.threads)
        self._temp_dir = config.run.temp_dir or get_work_directory(output)
        self._checkpoints = CheckpointManager(config.run, output, config.output.force, communicator)
        self._exporter = create_exporter(output, config, communicator.is_root)
        self._checkpoint: Checkpoint | None = None  # the one being resumed; open for the whole run
        self._stack = ExitStack()  # locks and open files, released when the run ends

    def run(self) -> TrainingResult:
        """Run the stages in order, and return the exported vectors."""
        with self._stack:
            self._stack.enter_context(limit_threads(self._thread_count))
            source = self.lock_outputs()
            pretrained = self.resolve_config(source)
            corpus = self.encode_corpus(source, pretrained)
            model = self.build_model(corpus, pretrained)
            del pretrained  # its matrix may be as large as the model's
            with self._checkpoints.save_on_failure(model):
                thread_count, report_fields = self.train_model(model)
                result = self.export_vectors(model, thread_count)
            if report := self._exporter.report:
                self._reporter.write_report(report, model.state, result.info, report_fields)
        self._reporter.log_summary(model, self._exporter.describe_files() or self._output)
        return result

    def lock_outputs(self) -> Source | None:
        """Lock and validate every output, and open the checkpoint to resume, if any.

        Return the resolved corpus source, or None if the checkpoint's token file replaces it.
        """
        stack, checkpoints, exporter = self._stack, self._checkpoints, self._exporter
        if self._communicator.is_distributed:
            self._source = self._communicator.broadcast(partial(list_shardable_files, self._source))
        if self._output is not None or checkpoints.file:  # otherwise a signal has nothing to save
            stack.enter_context(raise_on_stop_signals())
        checkpoints.resolve_path(self._source, self._config.settings, stack)
        stack.enter_context(lock_outputs(*exporter.outputs, *checkpoints.outputs))
        self._checkpoint = checkpoint = checkpoints.open_checkpoint(stack)

        source = resume.resolve_corpus_source(self._source, checkpoint)
        run_outputs = checkpoints.outputs
        if checkpoint:
            exporter.adopt_legacy_outputs(checkpoint)
            if exporter.vocabulary:
                run_outputs.append(exporter.vocabulary)
        files = []
        if isinstance(source, list):
            exclude_outputs = partial(resume.exclude_run_outputs, source, run_outputs)
            source = files = self._communicator.broadcast(exclude_outputs)
        has_pipe = any(file.size is None for file in files)
        checkpoints.is_corpus_piped = has_pipe or not isinstance(source, list)
        exporter.check_outputs(checkpoints.outputs, files)
        return source

    def resolve_config(self, source: Source | None) -> PretrainedModel | None:
        """Complete the options from the checkpoint or from --init; return the model of --init."""
        config, checkpoint, options = self._config, self._checkpoint, self._options
        pretrained = None
        if checkpoint:
            options = resume.restore_options(options, checkpoint)
        elif config.warm_start.init is not None:
            freeze, export = config.warm_start.freeze, config.model.export
            pretrained = open_pretrained(self._init_vectors, freeze, export)
            options = options | {"epochs": config.model.epochs}
            options = inherit_options(options, pretrained.dim, pretrained.info, source)
        self._config = TrainingConfig(self._method.settings_class, options, self._communicator)
        resume.check_ranks(self._communicator, checkpoint, self._config.settings)
        if checkpoint:
            resume.check_settings(checkpoint, self._config.settings, self._config.defaults)
        return pretrained

    def encode_corpus(
        self, source: Source | None, pretrained: PretrainedModel | None
    ) -> EncodedCorpus:
        """Build the vocabulary, encode `source` as token ids, and check that the outputs fit."""
        read = self._create_corpus_reader([] if source is None else source, pretrained)
        if checkpoint := self._checkpoint:
            has_word_list = self._config.vocabulary.read_vocab is not None
            corpus = (
                None if source is None else resume.reread_corpus(read, checkpoint, has_word_list)
            )
            if corpus is None:
                log.info("reading the piped corpus from %s", checkpoint.path)
                corpus = checkpoint.read_corpus(self._temp_dir)
                self._checkpoints.reuse_token_file()
            resume.check_corpus(checkpoint, self._stack.enter_context(corpus))
        else:
            corpus = read(required_words=pretrained.words if pretrained else [])
            self._stack.enter_context(corpus)
            if pretrained:
                check_tokenizer(pretrained, corpus, self._config.text)
            elif dim := select_basket_dim(self._config, self._options, len(corpus.vocabulary)):
                self._config = TrainingConfig(
                    self._method.settings_class, self._options | {"dim": dim}, self._communicator
                )
        self._stack.enter_context(self._exporter.defer_vocabulary())
        self._exporter.write_vocabulary(corpus)
        self._reporter.end_phase("read")
        self._exporter.validate_words(corpus.vocabulary.words, self._config.model.dim)
        self._exporter.check_disk_space(self._checkpoints.estimate_token_file_size(corpus))
        corpus.pack_words()
        return corpus

    def build_model(self, corpus: EncodedCorpus, pretrained: PretrainedModel | None) -> Model:
        """Allocate the model, with the checkpoint's, `pretrained`'s or random weights."""
        config, checkpoint, settings = self._config, self._checkpoint, self._config.model
        if checkpoint:
            settings = resume.restore_resolved_settings(settings, checkpoint)
        model = self._method.create_model(corpus, settings, **self._resources)
        self._stack.callback(model.close)
        state = model.state
        state.settings = config.settings
        if state.ngrams:
            token_file_size = self._checkpoints.estimate_token_file_size(corpus)
            self._exporter.check_disk_space(token_file_size, state.ngrams)
        if checkpoint:
            resume.restore_state(state, checkpoint)
        else:
            model.initialize_weights()
            if pretrained:
                copy_pretrained_rows(model, pretrained, config.warm_start.freeze)
        zero_untrained_words(model, self._communicator)
        if config.model.export is None:
            export = settings.export or select_default_export(model, pretrained)
            state.resolved_settings["export"] = export
        if state.pretrained_counts is not None:
            model.update_scale = compute_update_scale(
                corpus.vocabulary.counts, state.pretrained_counts, config.warm_start
            )
            # Steps add noise to recommend vectors, whose neighbor means take up the new baskets.
            if state.input_space.popularity_axis is not None:
                model.update_scale **= 2
        return model

    def train_model(self, model: Model) -> tuple[int, dict[str, Any]]:
        """Run the remaining jobs; return the engine's thread count and its report fields."""
        engine = self._create_engine(model, self._thread_count, self._config.is_deterministic)
        if model.composer:
            engine = SubwordEngine(engine, model.composer, model, self._communicator)
        trainer = Trainer(
            model,
            engine,
            self._communicator,
            report_progress=partial(self._reporter.report_progress, model),
            is_checkpoint_due=partial(self._checkpoints.is_checkpoint_due, model),
            save_checkpoint=partial(self._checkpoints.save_checkpoint, model),
        )
        self._reporter.begin_training(model)
        self._checkpoints.reset_timer()
        trainer.train()
        self._reporter.end_phase("train")
        return engine.thread_count, engine.get_report_fields()

    def export_vectors(self, model: Model, thread_count: int) -> TrainingResult:
        """Compute and write the vectors, and then finalize or remove the checkpoints."""
        model.composer = None
        release_freed_memory()  # the export reuses the memory of the engine and the composer
        result = build_result(model, thread_count, self._communicator)
        self._exporter.write_vectors(result.words, result.matrix, result.info)
        self._checkpoints.finalize_checkpoints(model)
        self._reporter.end_phase("write")
        return result

    @property
    def _resources(self) -> dict[str, Any]:
        """The keyword arguments that corpus readers and models have in common."""
        return {
            "threads": self._thread_count,
            "temp_dir": self._temp_dir,
            "progress": self._progress_callback,
        }

    def _create_corpus_reader(
        self, source: Source, pretrained: PretrainedModel | None
    ) -> Callable[..., EncodedCorpus]:
        """Return `read_corpus` or `read_walks`, bound to `source` and this run's settings."""
        config, keywords = self._config, self._resources
        if pretrained and pretrained.dropped:
            keywords["dropped"] = pretrained.dropped
        elif (
            config.run.checkpoint is not None
        ):  # it is kept, so a later --init may add to the counts
            keywords["dropped"] = NO_DROPPED_WORDS
        arguments = source, config.text, config.vocabulary
        if config.graph.graph:
            from fastw2v.corpus.graphs.walks import read_walks

            return partial(read_walks, *arguments, config.graph, config.model.seed, **keywords)
        info = self._checkpoint.read_info() if self._checkpoint else pretrained and pretrained.info
        join = partial(self._join_phrases, info.phrases if info else ())
        return partial(
            read_corpus,
            *arguments,
            communicator=self._communicator,
            join_phrases=join,
            marks_phrases=config.phrases.phrases or bool(info and info.phrases),
            **keywords,
        )

    def _join_phrases(self, known_phrases: Phrases, corpus: CountedCorpus) -> Phrases:
        """Join `known_phrases` in `corpus`. With --phrases, a new run also detects more."""
        if not corpus.corpus_tokens:
            return known_phrases
        settings = None if self._checkpoint else self._config.phrases.detection_settings
        removed_tokens = list_removed_tokens(self._config.text)
        phrases, detected = join_phrases(
            corpus,
            known_phrases,
            settings,
            self._thread_count,
            self._progress_callback,
            removed_tokens,
        )
        if detected:
            log.info("found %s %s", f"{len(detected):,}", "phrases" if detected[1:] else "phrase")
        elif settings:
            log.warning("no phrase was found; lower --phrase-threshold to find more")
        return phrases
