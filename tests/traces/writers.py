"""Writes traces in other programs' formats, for tests, benchmarks and fuzzing."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

COMPUTE, SEND, RECEIVE, COLLECTIVE = 4, 5, 6, 7
ALLREDUCE, ALLGATHER, BROADCAST, ALLTOALL, REDUCESCATTER = 0, 2, 5, 6, 7
Attribute = int | str | Sequence[bool]
Event = dict[str, object]


def _varint(number: int) -> bytes:
    number &= 2**64 - 1
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def _sized(content: bytes) -> bytes:
    return _varint(len(content)) + content


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _sized(value.encode() if isinstance(value, str) else value)


def _attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, int | str):
        return _field(1, name) + _field(9 if isinstance(value, int) else 29, value)
    return _field(1, name) + _field(28, _field(1, bytes(value)))


def node(
    number: int,
    kind: int,
    us: int = 0,
    after: Iterable[int] = (),
    control: Iterable[int] = (),
    **attributes: Attribute,
) -> bytes:
    """One record of a Chakra file. Data edges are packed and control edges are not; both are valid.

    `name` and `inputs`, the printed values of its inputs, are fields of the node and not attributes.
    """
    name, inputs = str(attributes.pop("name", f"node{number}")), str(attributes.pop("inputs", ""))
    fields = [_field(1, number), _field(2, name), _field(3, kind), _field(7, us)]
    fields += [_field(8, _field(1, inputs))] if inputs else []
    fields += [_field(4, other) for other in control] + [_field(5, b"".join(map(_varint, after)))]
    fields += [_field(10, _attribute(name, value)) for name, value in attributes.items()]
    return _sized(b"".join(fields))


def chakra(nodes: Iterable[bytes]) -> bytes:
    return _sized(_field(1, "0.0.4")) + b"".join(nodes)


def write_chakra(folder: Path, ranks: Mapping[int, Iterable[bytes]]) -> Path:
    folder.mkdir(exist_ok=True)
    for rank, nodes in ranks.items():
        (folder / f"run.{rank}.et").write_bytes(chakra(nodes))
    return folder


class Profile:
    """One rank's PyTorch profile. Times are in microseconds."""

    EPOCH = 1_700_000_000_000_000

    def __init__(self, rank: int, ranks: int, clock_error: int = 0) -> None:
        self.distribution: Event = {"backend": "nccl", "rank": rank, "world_size": ranks}
        self.origin = self.EPOCH + clock_error
        self.events: list[Event] = []

    def span(
        self, category: str, name: str, start: int, length: int, arguments: Event, lane: int = 1
    ) -> None:
        times = {"ts": self.origin + start, "dur": length}
        self.events.append(
            {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": lane, **times, "args": arguments}
        )

    def step(self, number: int, start: int, length: int) -> None:
        self.span("user_annotation", f"ProfilerStep#{number}", start, length, {})

    def call(self, name: str, start: int, length: int = 1) -> int:
        correlation = len(self.events) + 1
        self.span("cuda_runtime", name, start, length, {"correlation": correlation})
        return correlation

    def kernel(
        self,
        launch: int,
        start: int,
        length: int,
        name: str = "gemm",
        stream: int = 7,
        more: Event | None = None,
    ) -> None:
        arguments = {"device": 0, "stream": stream, "correlation": self.call("cudaLaunchKernel", launch)}
        self.span("kernel", name, start, length, {**arguments, **(more or {})}, stream)

    def annotated(self, operation: str, floats: int, launch: int, start: int, length: int) -> None:
        """A collective as older versions record it: its size is only in an annotation's shapes."""
        shapes: Event = {"Input Dims": [[floats // 2, 2]], "Input type": ["float"]}
        self.span("user_annotation", f"nccl:{operation}", launch - 1, 3, shapes)
        self.kernel(launch, start, length, "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t(ncclWork)", 20)

    def described(
        self, operation: str, floats: int, launch: int, start: int, length: int, group: Sequence[int]
    ) -> None:
        """As newer versions do, with metadata on the kernel."""
        metadata: Event = {
            "Collective name": operation,
            "In msg nelems": floats,
            "dtype": "Float",
            "Group size": len(group),
            "Process Group Name": "-".join(map(str, group)),
            "Process Group Ranks": str(list(group)),
        }
        self.kernel(launch, start, length, "ncclDevKernel_Generic(ncclWork)", 20, metadata)

    def alltoall(self, rows: Sequence[Sequence[int]], floats: int, printed: int = 30) -> None:
        """Rank i sends rank j `rows[i][j]` rows of so many floats. A list shows at most `printed`."""

        def text_of(sizes: Sequence[int]) -> str:
            words = [str(size) for size in sizes]
            shown = words if len(words) <= printed else [*words[: printed - 1], "...", words[-1]]
            return f"[{', '.join(shown)}]"

        rank = int(str(self.distribution["rank"]))
        sent, received = rows[rank], [row[rank] for row in rows]
        metadata: Event = {
            "Collective name": "all_to_allv",
            "In msg nelems": sum(sent) * floats,
            "Out msg nelems": sum(received) * floats,
            "In split size": text_of(sent),
            "Out split size": text_of(received),
            "dtype": "Float",
            "Group size": len(rows),
        }
        start = 10 * len(self.events)
        self.kernel(start, start, 20, "ncclDevKernel_SendRecv(ncclWork)", 20, metadata)

    def text(self, indent: int | None = None) -> str:
        whole = {"schemaVersion": 1, "distributedInfo": self.distribution, "traceEvents": self.events}
        return json.dumps(whole, indent=indent)


def recording(rank: int, ranks: int, host: str, allreduces_us: Iterable[tuple[int, int]]) -> bytes:
    """Of one communicator's all-reduces, each with its start and end."""
    records = _field(1, _field(1, rank + 1) + _field(15, host))
    records += _field(2, _field(1, 1) + _field(2, 7) + _field(3, rank) + _field(4, ranks))
    for start, end in allreduces_us:
        times = _field(5, start + 1) + _field(6, end + 1)
        records += _field(3, _field(1, 1) + _field(2, 3) + _field(3, 1000) + times)
    return b"echelon-recording 1\n" + records


def aicb(header: str, rows: Sequence[str]) -> str:
    return "\n".join([header, str(len(rows)), *rows]) + "\n"


def aicb_calls(stages: Sequence[Sequence[str]], stage_size: int) -> str:
    """Each call is "TYPE GROUP GROUP_SIZE BYTES [DIRECTION]"."""
    lines = []
    for stage, calls in enumerate(stages):
        ranks = ", ".join(f"rank{stage * stage_size + place}" for place in range(stage_size))
        lines += [
            f"[ pp_stage{stage}: [{ranks}] ]",
            "comm_type,comm_group,comm_group_size,msg_size,additional",
        ]
        for call in calls:
            kind, group, members, size, direction = [*call.split(), ""][:5]
            lines.append(f"CommType.{kind},CommGroup.{group},{members},{size},{direction}")
    return "\n".join(lines) + "\n"


def nccl_log(
    rows: Iterable[tuple[int, float]], hosts: int, gpus: int, bus_factor: float, reduction: str = "sum"
) -> str:
    """From sizes and microseconds."""
    lines = ["# nThread 1 nGpus 1 minBytes 8 maxBytes 8589934592 step: 2(factor)", "# Using devices"]
    lines += [
        f"#  Rank {rank} Group  0 Pid 7 on n{rank // gpus} device {rank % gpus} [0x10] GPU"
        for rank in range(hosts * gpus)
    ]
    lines.append("#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong")
    for size, time in rows:
        results = f"{time:.2f}  {size / time / 1e3:.2f}  {bus_factor * size / time / 1e3:.2f}  0"
        lines.append(f"  {size}  {size // 4}  float  {reduction}  -1  {results}  {results}")
    return "\n".join([*lines, "# Avg bus bandwidth    : 1.0", ""])
