"""Word alignment on the Hansards against NLTK, and translation of Multi30k."""

import time

import priorly as pr
from benchmarks.harness import Timed, compare, timed
from priorly.io.formats.lines import read_lines


def hansards(data, part):
    """The training pairs with those of `part` at their end, and that part's sure and possible links."""
    folder = data / "translation" / "hansards"
    sides = [
        read_lines(folder / f"train.{x}.gz") + read_lines(folder / f"{part}.{x}")
        for x in ("en", "fr")
    ]
    rows = [line.split() for line in read_lines(folder / f"{part}.wa")]
    possible = {tuple(int(x) - 1 for x in row[:3]): row[3] for row in rows}
    return sides, {link for link, kind in possible.items() if kind == "S"}, set(possible)


def alignment_error(lines, sure, possible):
    found = {
        (at, *map(int, link.split("-"))) for at, line in enumerate(lines) for link in line.split()
    }
    return 1 - (len(found & sure) + len(found & possible)) / (len(found) + len(sure))


def _ours(options):
    sides, *gold = hansards(options.data, "test")
    run = timed(
        lambda seed: pr.Translator().fit(*sides).align(*(x[-447:] for x in sides)), options.repeats
    )
    return run, sides, gold


def alignment(options):
    """The whole fit, phrases and language model included."""
    run, sides, gold = _ours(options)
    unseen = pr.Translator().fit(*(x[:-447] for x in sides)).align(*(x[-447:] for x in sides))
    errors = [alignment_error(lines, *gold) for lines in (run.result, unseen)]
    yield f"| Hansards | {run.seconds:.3g} s, AER {errors[0]:.3f}, or {errors[1]:.3f} if unseen |"


def against_nltk(options):
    """One run of five steps, in one direction, which takes minutes and is timed by its CPU use."""
    from nltk.translate import AlignedSent, IBMModel2

    ours, sides, gold = _ours(options)
    pairs = [
        AlignedSent(fr.lower().split(), en.lower().split()) for en, fr in zip(*sides, strict=True)
    ]
    started = time.process_time()
    IBMModel2(pairs, 5)
    seconds = time.process_time() - started
    lines = [
        " ".join(f"{i}-{j}" for j, i in pair.alignment if i is not None) for pair in pairs[-447:]
    ]
    yield compare(
        "Hansards",
        "NLTK IBM Model 2",
        ours,
        Timed(seconds, lines),
        lambda x: f"AER {alignment_error(x, *gold):.3f}",
    )


def multi30k(data, part, *languages):
    return [read_lines(data / "translation" / "multi30k" / f"{part}.{x}.gz") for x in languages]


def bleu(options):
    import sacrebleu

    for language in ("fr", "de"):
        train, (source, truth) = (
            multi30k(options.data, x, language, "en") for x in ("train", "test2016")
        )
        fit = timed(lambda seed, train=train: pr.Translator().fit(*train), 1)
        run = timed(
            lambda seed, fit=fit, source=source: fit.result.predict(source), 1, warm_up=False
        )
        score = sacrebleu.corpus_bleu(run.result, [truth], force=True).score
        times = f"fit {fit.seconds:.3g} s, 1,000 lines {run.seconds:.3g} s"
        yield f"| Multi30k, {language} to en | {times}, BLEU {score:.1f} |"


WORKLOADS = {"alignment": alignment, "bleu": bleu, "nltk": against_nltk}
