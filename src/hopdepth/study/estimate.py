"""What a run from scratch will need, worked out before anything is downloaded."""

import shutil
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from huggingface_hub import try_to_load_from_cache

from hopdepth.loading.catalogue import hub_reference
from hopdepth.loading.sizes import size_on_disk, size_on_hub
from hopdepth.loading.sources import base_of, twin_of
from hopdepth.runtime import gpus, machine
from hopdepth.runtime.sizes import Size
from hopdepth.study import costs, resources
from hopdepth.study.naming import Work
from hopdepth.study.outputs import Outputs
from hopdepth.study.plan import Study
from hopdepth.study.subjects import STAND_IN, Subject

_MODEL_JOB_SECONDS, _FIGURE_SECONDS, _OTHER_SECONDS = 6, 4, 1  # imports and loading
_SHARE_OF_PRODUCT_SPEED = 0.75


def job_counts(study: Study) -> Counter[str]:
    outputs, audited = Outputs(study), [] if study.survey else study.sets.test_sets(finetuned=False, long=True)
    counts = Counter(work.rule for work in outputs.jobs)
    if study.own:
        counts.update(own_records=len(study.own.all) + 1)
    else:
        sets = {one for work in outputs.jobs for one in (work.stories, work.variant.training_set) if one}
        sets -= {one.stories for one in study.survey if one.files}
        counts["own_records"] = 2 * sum(bool(one.files) for one in study.survey)
        counts["anonymise"] = sum(one.rewritten for one in sets)
        plain = {replace(one, rewritten=False) for one in [*sets, *audited]}
        counts.update("pairs" if one.has_pairs else "stories" for one in plain)
    counts.update(audit=len(audited), audit_table=bool(audited))
    counts.update("stand_in" if model.revision == STAND_IN else "fetch" for model in study.models.values())
    counts.update(untrained=len(study.untrained), corpus=bool(counts["perplexity"]), figure=len(outputs.figures))
    counts.update(
        ["conclusions", "report", "figures", *["verdicts", "observations", "table1", "table2"] * (not study.survey)]
    )
    return +counts


def estimate(study: Study) -> str:
    sizes = {key: _size(study, model) for key, model in (study.models | study.untrained).items()}
    jobs = [(work, size) for work in Outputs(study).jobs if (size := sizes[work.variant.model])]
    counts, cores = job_counts(study), machine.cores()
    threads = {work: resources.local_threads(study, work, cores) for work, _ in jobs}
    memory = {work: costs.memory_mb(work, size, study.groups(work), study.config) for work, size in jobs}

    missing = [
        size for key, size in sizes.items() if size and key in study.models and _needs_download(study.models[key])
    ]
    download = sum(size.parameters for size in missing)
    disk = sum(_finetune_bytes(study, work, size) for work, size in jobs if work.rule == "finetune") + 5e6 * len(jobs)
    lines = [
        f"Jobs:        {counts.total()} ({', '.join(f'{n} {rule}' for rule, n in counts.most_common())})",
        f"Downloads:   {len(missing)} model(s)" + (f", {_gb(2 * download)} to {_gb(4 * download)}" if missing else ""),
        f"Disk:        up to {_gb(disk)} under results/, where {_gb(shutil.disk_usage(Path()).free)} is free",
        f"Peak memory: {_gb(1e6 * _peak_mb(memory, threads, cores))}, of {_gb(1e6 * machine.memory_mb())} here",
        f"Time:        roughly {_duration(_seconds(study, jobs, threads, counts, cores))} on {cores} CPU core(s)"
        + (", and less on this machine's GPU" if gpus.visible_gpus() else ""),
    ]
    lines += [f"Left out, as its size is unknown: {study.models[key].label}" for key, s in sizes.items() if not s]
    too_large = {
        study.subject(work.variant.model).label
        + (f", {work.variant.regime} finetuning" if work.rule == "finetune" else ""): reason
        for work, _ in jobs
        if (reason := costs.shortfall(memory[work], spreads=work.rule != "finetune"))
    }
    lines += [f"No GPU: {sentence}" for sentence in resources.without_gpu(study, memory)]
    return "\n".join(lines + [f"Does not fit: {what} {reason}" for what, reason in too_large.items()])


def _size(study: Study, model: Subject) -> Size | None:
    if known := resources.size_of(study, model.key):
        return known
    if model.folder:
        return None if base_of(model.folder) else size_on_disk(model.folder)
    return size_on_hub(twin_of(model.reference)[0])


def _needs_download(model: Subject) -> bool:
    if model.folder or model.revision == STAND_IN or twin_of(model.reference)[1] is not None:
        return False
    hub_id, revision = hub_reference(model.reference)
    config = try_to_load_from_cache(hub_id, "config.json", revision=revision)
    return not (isinstance(config, str) and any(Path(config).parent.glob("*.safetensors")))


def _finetune_bytes(study: Study, work: Work, size: Size) -> float:
    """What is kept, and two points to resume from, each with the weights and two moments. All may run at once."""
    adapter = 8 * size.layers * size.width * study.config.finetune.lora_rank
    return 4 * (1 + len(study.earlier_epochs) + 2 * 3) * (size.parameters if work.variant.regime == "full" else adapter)


def _peak_mb(memory: dict[Work, int], threads: dict[Work, int], cores: int) -> int:
    """The largest job alone, or the largest that can run side by side."""
    together, free = 0, cores
    for work in sorted(memory, key=memory.__getitem__, reverse=True):
        if threads[work] < cores and threads[work] <= free:
            together, free = together + memory[work], free - threads[work]
    return max([together, *memory.values()])


def _seconds(
    study: Study, jobs: list[tuple[Work, Size]], threads: dict[Work, int], counts: Counter[str], cores: int
) -> float:
    speed = _SHARE_OF_PRODUCT_SPEED * _thread_flops()
    own = {
        work: _MODEL_JOB_SECONDS + costs.flops(work, size, study.groups(work), study.config) / speed / threads[work]
        for work, size in jobs
    }
    light = counts["figure"] * _FIGURE_SECONDS + (counts.total() - counts["figure"] - len(jobs)) * _OTHER_SECONDS
    shared = (sum(seconds * threads[work] for work, seconds in own.items()) + light) / cores
    return max([shared, *own.values()])


def _thread_flops() -> float:
    """One thread's speed, measured on a product of the shape that a block does."""
    import torch

    from hopdepth.engine.kernels import product, uses_onednn

    torch.set_num_threads(1)
    weight, inputs, times = torch.randn(3072, 768), torch.randn(512, 768), []
    multiply = product if uses_onednn(weight) else torch.nn.functional.linear
    for _ in range(15):
        started = time.perf_counter()
        multiply(inputs, weight)
        times.append(time.perf_counter() - started)
    return 2 * 512 * 768 * 3072 / sorted(times)[len(times) // 2]


def _gb(count: float) -> str:
    return f"{count / 1e9:,.1f} GB"


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(1, round(seconds / 60))} minute(s)"
