"""The results file's format, which docs/file-format.md describes."""

import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from estilab.errors import InputError
from estilab.records import EXACT, NO_THEORY, About, Rows, State, Theory, Trials, line_ids, objects
from estilab.results import storage, upgrades
from estilab.results.table import Table
from estilab.tally import FIRST_FAILURES, FRAME, KEPT, NO_TRIAL, Array, Nodes

FORMAT_VERSION = 3
_SEAL = b"estilab crc32 "  # follows the HDF5 data, where its readers do not look, with 8 hex digits
_SEAL_SIZE = len(_SEAL) + 8
_STATUS_FLAGS = slice(20, 24)  # HDF5 sets them while a program has the file open to write, and a crash leaves them
_NODE_NAMES = {"row": "of_row", "start": "start", "stop": "stop", "sums": "sums"}  # xarray takes `row` for the root's
_PARAMETER, _EXACT = "parameter ", "exact_"  # these start the names of such columns among the rows'
_TEXT = h5py.string_dtype()
_OWN_ATTRIBUTES = ("title", "study")


def _narrow(counts: Array) -> Array:
    largest = max(counts.max(initial=0), -counts.min(initial=0))
    return counts.astype(np.int32 if largest < 2**31 else float)


def _write_table(file: h5py.File, table: Table) -> None:
    about = table.about.stored()
    file.attrs.update({name: about.pop(name) for name in _OWN_ATTRIBUTES})
    file.attrs.update({name: about["settings"][name] for name in ("model", "seed", "route", "level")})
    codes = {"model": table.about.settings.model_code, "estimators": {v.label: v.code for v in table.about.estimators}}
    file.attrs.update(format_version=FORMAT_VERSION, complete=int(not table.partial_note))
    file.attrs.update(code_digests=json.dumps(codes), versions=json.dumps(about["versions"]), about=json.dumps(about))
    scale = file.create_dataset("row", data=np.arange(len(table), dtype=np.int32))
    scale.make_scale("row")
    for name, column in table.columns.items():
        kind = column.dtype.kind
        dataset = file.create_dataset(name, data=column, dtype={"O": _TEXT, "b": np.int8}.get(kind, float))
        if kind in "bi":
            dataset.attrs["dtype" if kind == "b" else "kind"] = "bool" if kind == "b" else "integer"
        h5py.h5ds.attach_scale(dataset.id, scale.id, 0)
    file.create_group("histograms").update(table.histograms | {"counts": _narrow(table.histograms["counts"])})
    file.create_group("kept_trials").update(table.kept)
    file.create_group("first_failures")["trial"] = table.first_failures
    said = [(row, *message) for row in np.flatnonzero(table.messages).tolist() for message in table.messages[row]]
    messages, (rows, trials, texts) = file.create_group("first_messages"), zip(*said, strict=True) if said else [()] * 3
    messages.update(of_row=np.array(rows, np.int32), trial=np.array(trials, float))
    messages.create_dataset("text", data=np.array(texts, object), dtype=_TEXT)
    arrays = file.create_group("named_arrays", track_order=True)
    for parameter, named in table.arrays.items():
        for name, array in named.items():  # a name may hold what a path may not
            arrays.create_dataset(f"array{len(arrays)}", data=array).attrs.update(parameter=parameter, name=name)


def _read_messages(file: h5py.File) -> Array:
    found = objects([()] * len(file["row"]))
    if group := file.get("first_messages"):
        for row, trial, text in zip(group["of_row"][()], group["trial"][()], group["text"].asstr()[()], strict=True):
            found[row] = (*found[row], (int(trial), text))
    return found


def _read_arrays(file: h5py.File) -> dict[str, dict[str, Array]]:
    found: dict[str, dict[str, Array]] = {}
    for dataset in file.get("named_arrays", {}).values():
        found.setdefault(dataset.attrs["parameter"], {})[dataset.attrs["name"]] = dataset[()]
    return found


def _write_trials(group: h5py.Group, trials: Trials) -> None:
    group.attrs["fields"] = json.dumps(list(trials.fields))
    numbers = np.array(list(trials.fields.values())).reshape(len(trials.fields), len(trials))
    group.update(of_row=trials.row, trial=trials.trial, spare=trials.spare.astype(np.int8), numbers=numbers)


def _read_trials(group: h5py.Group | None) -> Trials:
    if group is None:
        return Trials.none()
    fields = dict(zip(json.loads(group.attrs["fields"]), group["numbers"][()], strict=True))
    return Trials(group["of_row"][()], group["trial"][()], group["spare"][()] == 1, fields)


def _row_columns(state: State) -> dict[str, Array]:
    """The file has each row's line of the theory beside it."""
    columns = state.rows.arrays | {"theory": state.theory_reached()}
    columns["theory goal"] = columns.pop("theory_goal")
    del columns["has_exact"]  # "theory" tells it
    columns |= {_PARAMETER + name: column for name, column in state.rows.parameters.items()}
    return columns | state.theory_of_rows() | state.rows.exact


def _rows_and_theory(columns: dict[str, Array], about: About) -> tuple[Rows, Theory]:
    reached = columns.pop("theory")
    columns |= {"theory_goal": columns.pop("theory goal"), "has_exact": reached == EXACT}
    # Release 0.2.0 and those before it gave as the reason that the bound was to come.
    columns["crlb_reason"][reached == NO_THEORY] = ""
    named = [name for name in columns if name.startswith(_PARAMETER)]
    parameters = {name.removeprefix(_PARAMETER): columns.pop(name) for name in named}
    exact = {name: columns.pop(name) for name in list(columns) if name.startswith(_EXACT)}
    arrays = {name: columns.pop(name) for name in Rows.__annotations__ if name in columns}
    rows = Rows(**arrays, parameters=parameters, exact=exact)
    theory = Theory(ids := line_ids(rows, about.estimators))
    theory.put(ids, columns)
    return rows, theory


def _write_state(group: h5py.Group, state: State) -> None:
    group.attrs["columns"] = json.dumps(state.columns)
    rows = group.create_group("rows", track_order=True)
    for name, column in _row_columns(state).items():
        if column.dtype == object:
            texts: dict[str, int] = {}
            rows[name] = np.array([texts.setdefault(text, len(texts)) for text in column.tolist()], np.int32)
            rows[name].attrs["texts"] = json.dumps(list(texts))
        else:
            rows[name] = column
    group.create_group("nodes").update({name: getattr(state.nodes, key) for key, name in _NODE_NAMES.items()})
    _write_trials(group.create_group("samples"), state.samples)
    _write_trials(loose := group.create_group("loose"), state.loose)
    loose["counts"] = _narrow(state.histograms[np.unique(state.loose.row), : state.bins + 2])
    group["frames"] = state.frames.view(float).reshape(len(state), -1)
    group["counters"] = _narrow(state.histograms[:, state.bins + 2 :])


def image(state: State, table: Table) -> memoryview:
    """The file's bytes. HDF5 never touches the disk, where a failed write can crash it."""
    stream = io.BytesIO()
    with h5py.File(stream, "w", track_order=True) as file:
        _write_table(file, table)
        _write_state(file.create_group("resume_state"), state)
    stream.seek(0, io.SEEK_END)
    stream.write(_SEAL + b"%08x" % zlib.crc32(stream.getbuffer()))
    return stream.getbuffer()


def _is_intact(stream: io.BufferedReader) -> bool:
    """True also without a seal, which another program drops when it edits the file."""
    size = stream.seek(0, io.SEEK_END) - _SEAL_SIZE
    stream.seek(max(size, 0))
    seal = stream.read()
    if not seal.startswith(_SEAL):
        return True
    stream.seek(0)
    header = bytearray(stream.read(min(size, _STATUS_FLAGS.stop)))
    header[_STATUS_FLAGS] = bytes(4)
    size, checksum = size - len(header), zlib.crc32(header)
    while size > 0 and (piece := stream.read(min(size, 1 << 20))):
        size, checksum = size - len(piece), zlib.crc32(piece, checksum)
    return seal == _SEAL + b"%08x" % checksum


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    """It reads through one descriptor and takes no lock, so a run may replace the file meanwhile."""
    try:
        stream = storage.newest(path).open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    damaged = InputError(f"{path} is truncated or damaged, and was left as it is. Restore it, or run the study anew.")
    with stream:
        if not _is_intact(stream):
            raise damaged
        stream.seek(0)
        if stream.read(4) != b"\x89HDF":
            raise InputError(f"{path} is not an estilab results file")
        try:
            with h5py.File(stream, "r") as file:
                version = file.attrs.get("format_version")
                if isinstance(version, np.integer) and version > FORMAT_VERSION:
                    newer = f"newer than this estilab's {FORMAT_VERSION}"
                    raise InputError(f"{path} has format {version}, {newer}. Upgrade estilab.")
                if version is None or "about" not in file.attrs:
                    raise InputError(f"{path} is an HDF5 file, but not an estilab results file")
                yield file
        except InputError:
            raise
        except (OSError, KeyError, ValueError, TypeError, RuntimeError):
            raise damaged from None


def _about(file: h5py.File) -> About:
    return About.read(json.loads(file.attrs["about"]) | {name: file.attrs[name] for name in _OWN_ATTRIBUTES})


def _column(dataset: h5py.Dataset) -> Array:
    if dataset.dtype == object:
        return dataset.asstr()[()]
    kind = bool if "dtype" in dataset.attrs else np.int64 if "kind" in dataset.attrs else float
    return dataset[()].astype(kind, copy=False)


def _arrays(group: h5py.Group) -> dict[str, Array]:
    return {name: dataset[()] for name, dataset in group.items()}


def read_about(path: Path) -> About:
    with _opened(path) as file:
        return _about(file)


def has_messages(path: Path) -> bool:
    with _opened(path) as file:
        return bool(len(file.get("first_messages/text", ())))


def read_column(path: Path, name: str) -> Array:
    with _opened(path) as file:
        return _column(file[name])


def read_table(path: Path) -> Table:
    with _opened(path) as file:
        datasets = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
        columns = {name: _column(item) for name, item in datasets.items() if name != "row"}
        about, kept = _about(file), _arrays(file["kept_trials"])
        upgrades.of_table(file.attrs["format_version"], about, columns, kept)
        by_row = _arrays(file["histograms"]), kept, file["first_failures/trial"][()], _read_messages(file)
        return Table(columns, about, *by_row, _read_arrays(file))


def read_state(path: Path) -> State:
    with _opened(path) as file:
        about, group, version = _about(file), file["resume_state"], file.attrs["format_version"]
        rows, kept = _arrays(group["rows"]), _arrays(file["kept_trials"])
        for name in (name for name in rows if "texts" in group["rows"][name].attrs):
            rows[name] = np.array(json.loads(group["rows"][name].attrs["texts"]), object)[rows[name]]
        counts, failures = file["histograms/counts"][()].astype(np.int64), file["first_failures/trial"][()]
        first_failures = np.full((len(counts), FIRST_FAILURES), NO_TRIAL)
        first_failures[~np.isnan(failures)] = failures[~np.isnan(failures)]
        nodes, loose = _arrays(group["nodes"]), _read_trials(group.get("loose"))
        upgrades.of_rows(version, about, rows, nodes)
        if "loose" in group:  # the table's histograms count the loose trials too
            counts[np.unique(loose.row)] = group["loose/counts"][()]
        finished = Nodes(**{key: nodes[name] for key, name in _NODE_NAMES.items()})
        histograms = np.concatenate([counts, group["counters"][()]], axis=1).astype(np.int64)
        blank = np.full(kept["value"].shape if kept else (len(counts), 0), np.nan)
        first = np.stack([kept.get(name, blank) for name in KEPT], axis=1)
        by_row = group["frames"][()].view(FRAME)[:, 0], histograms, first_failures, first, _read_messages(file)
        columns, bins = json.loads(group.attrs["columns"]), counts.shape[1] - 2
        state = State(about, *_rows_and_theory(rows, about), columns, bins, finished, *by_row, _read_arrays(file))
        state.loose, state.samples = loose, _read_trials(group.get("samples"))
        upgrades.of_state(version, state)
        provisional = loose[loose.trial < state.kept.shape[2]]
        state.kept[provisional.row, :, provisional.trial] = np.nan  # they are filled in again with each tally
        return state
