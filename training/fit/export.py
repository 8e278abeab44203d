"""From a checkpoint to one ONNX file that describes itself."""

import logging
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from pydantic import JsonValue

from model.errors import ForeviewError
from model.formats import model_file
from model.formats.atomic import atomic_write
from model.formats.trace import Video
from model.predictor import Predictor
from model.runner import Runner
from training.evaluation.contenders import model_rows
from training.evaluation.evaluate import evaluate
from training.evaluation.protocol import MAX_AUDIENCE, cases
from training.evaluation.tables import MAIN
from training.fit.checkpoint import Checkpoint

# Exporters have frozen the batch axis without a word, so parity is checked at each of these.
_BATCH_SIZES = (1, 2, 7)


def export(state: Checkpoint, out: Path, name: str, score_on: Sequence[Video] = ()) -> None:
    """Writes the run's best weights to `out`, once the file has been shown to match torch."""
    network = state.config.network.build().eval()
    network.load_state_dict(state.best_weights)
    with torch.no_grad():
        probed, _ = network(*map(torch.as_tensor, network.contract.probe_inputs(1)))
    info = model_file.ModelInfo(
        name=name,
        preset=state.config.network.preset,
        contract=network.contract,
        general_prior=tuple(state.general_prior),
        fingerprint=tuple(model_file.fingerprint(probed.numpy()).round(5).tolist()),
        network=state.config.network.model_dump(mode="json"),
        training={
            "config": state.config.model_dump(mode="json", exclude={"network"}),
            "steps": state.best_step,
            "data": state.data,
        },
        scores={"validation_loss": round(state.best_loss, 4)},
    )
    graph = _trace(network, network.contract)

    def described(info: model_file.ModelInfo) -> bytes:
        onnx.helper.set_model_props(graph, {model_file.METADATA_KEY: info.model_dump_json()})
        data: bytes = graph.SerializeToString()
        return data

    with tempfile.TemporaryDirectory() as folder:
        (draft := Path(folder, out.name)).write_bytes(described(info))
        runner = Runner(draft, "cpu")
    check_parity(network, runner)
    scores = info.scores | (_scores(runner, score_on) if score_on else {})
    with atomic_write(out) as file:
        file.write(described(info.model_copy(update={"scores": scores})))


def _scores(runner: Runner, videos: Sequence[Video]) -> dict[str, JsonValue]:
    rows, _ = model_rows({runner.name: Predictor(runner)}, (0, MAX_AUDIENCE))
    return {
        set_name: {name: {m: s[m] for m in ("predictions", *MAIN)} for name, s in found.items()}
        for set_name, found in evaluate(cases(videos), rows).items()
    }


def check_parity(network: torch.nn.Module, runner: Runner) -> None:
    for count in _BATCH_SIZES:
        inputs = runner.info.contract.probe_inputs(count)
        with torch.no_grad():
            expected = network(*map(torch.as_tensor, inputs))
        for name, ours, theirs in zip(
            model_file.OUTPUTS, runner.run(inputs), expected, strict=True
        ):
            # The paper's direction is its likeliest tile's, where rounding decides a near tie.
            needed = 0.9 if (runner.info.preset, name) == ("paper", "direction") else 1
            if ours.shape != theirs.shape or np.isclose(ours, theirs, 2e-3, 5e-3).mean() < needed:
                raise ForeviewError(
                    f"the export's {name} differs from torch's in a batch of {count}"
                )


def _trace(network: torch.nn.Module, sizes: model_file.Contract) -> onnx.ModelProto:
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    # torch warns about its own internals here, and none of it is for the user.
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            tuple(map(torch.as_tensor, sizes.blank_inputs(3))),
            input_names=sizes.input_names,
            output_names=model_file.OUTPUTS,
            dynamic_shapes=[{0: batch}] * len(sizes.input_names),
            # Left as they are, weights keep their names, so the file can be fine-tuned.
            optimize=False,
            external_data=False,
            verbose=False,
        )
    assert program is not None
    graph: onnx.ModelProto = program.model_proto
    # The exporter's notes hold stack traces, with the paths of the machine that ran it.
    body = graph.graph
    for part in (body, *body.node, *body.input, *body.output, *body.value_info, *body.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return graph
