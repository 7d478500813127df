"""Small recordings, written byte by byte from each format's description. Signals are (channels, samples)."""

import struct

import edfio
import mne
import numpy as np
from scipy.io import savemat

from tests.layouts import write_cnt

SITES = ["Fz", "Cz", "Pz", "Oz"]
RATE = 100


def noise(seconds=8, rate=RATE, rows=4, seed=0):
    return np.random.default_rng(seed).normal(0, 10, (rows, round(seconds * rate))).round(2)


def raw_of(microvolts, names=SITES, kinds="eeg"):
    return mne.io.RawArray(microvolts * 1e-6, mne.create_info(names, RATE, kinds), verbose="error")


def edf(path, signal, units="uV", others=(), annotations=None):
    units = [units] * len(signal) if isinstance(units, str) else units
    kind, channel = (edfio.Bdf, edfio.BdfSignal) if path.suffix == ".bdf" else (edfio.Edf, edfio.EdfSignal)
    eeg = [
        channel(x, RATE, label=name, physical_dimension=unit)
        for x, name, unit in zip(signal, SITES, units, strict=True)
    ]
    kind([*eeg, *others], annotations=annotations and [edfio.EdfAnnotation(*a) for a in annotations]).write(path)
    return path


def paused_edf(path, signal, record_times, annotations):
    """Records of 1 s that begin at these times. Its annotations channel is written as a signal, then renamed."""
    lists = [f"+{time}\x14\x14\0".encode() for time in record_times]
    lists[-1] += "".join(f"+{onset}\x15{length}\x14{text}\x14\0" for onset, length, text in annotations).encode()
    words = np.frombuffer(b"".join(part.ljust(200, b"\0") for part in lists), "<i2").astype(float)
    edf(path, signal, others=[edfio.EdfSignal(words, 100, label="#" * 15, physical_range=(-32768, 32767))])
    content = path.read_bytes().replace(b"#" * 15, b"EDF Annotations", 1)
    path.write_bytes(content[:192] + b"EDF+D" + content[197:])
    return path


def brainvision(path, signal, unit="µV", markers=(), common="", names=SITES, rate=RATE):
    signal.T.astype("<f4").tofile(path.with_suffix(".eeg"))
    lines = [f"Mk{n}={marker}" for n, marker in enumerate(["New Segment,,1,1,0", *markers], 1)]
    start = f"File Version 1.0\n[Common Infos]\nCodepage=UTF-8\nDataFile={path.stem}.eeg\n"
    path.with_suffix(".vmrk").write_text(
        f"Brain Vision Data Exchange Marker {start}[Marker Infos]\n" + "\n".join(lines)
    )
    path.write_text(
        f"Brain Vision Data Exchange Header {start}MarkerFile={path.stem}.vmrk\nDataFormat=BINARY\n{common}\n"
        f"DataOrientation=MULTIPLEXED\nNumberOfChannels={len(signal)}\nSamplingInterval={1e6 / rate}\n"
        "[Binary Infos]\nBinaryFormat=IEEE_FLOAT_32\n[Channel Infos]\n"
        + "".join(f"Ch{n}={site},,1,{unit}\n" for n, site in enumerate(names, 1)),
        encoding="utf-8",
    )
    return path


def structs(**fields):
    table = np.empty(len(next(iter(fields.values()))), dtype=[(name, object) for name in fields])
    for name, values in fields.items():
        for row, value in enumerate(values):
            table[name][row] = np.array(value, dtype=object) if isinstance(value, list) else value
    return table


def eeglab(path, signal, events, fdt=False, **fields):
    """`signal` may have a last axis of epochs."""
    if fdt:
        signal.astype("<f4").ravel("F").tofile(path.with_suffix(".fdt"))
    sizes = dict(zip(("nbchan", "pnts", "trials"), np.atleast_3d(signal).shape, strict=True))
    data = path.with_suffix(".fdt").name if fdt else signal
    content = {"data": data, "srate": float(RATE), "chanlocs": structs(labels=SITES), "event": events}
    savemat(path, {"EEG": content | sizes | fields}, appendmat=False)
    return path


def neuroscan(path, signal, dtype, microvolts_per_step, stated_count=0):
    return write_cnt(path, signal, SITES, RATE, dtype, microvolts_per_step, stated_count)


def xdf(path, *streams):
    """Each stream is (type, rate, labels, unit, time stamps, samples); a list of samples holds texts."""

    def chunk(tag, body):
        return struct.pack("<BIH", 4, len(body) + 2, tag) + body

    content = b"XDF:" + chunk(1, b"<info><version>1.0</version></info>")
    for number, (kind, rate, labels, unit, stamps, samples) in enumerate(streams, 1):
        is_text, stream = isinstance(samples, list), struct.pack("<I", number)
        channels = "".join(f"<channel><label>{label}</label><unit>{unit}</unit></channel>" for label in labels)
        header = (
            f"<info><name>{kind}{number}</name><type>{kind}</type><channel_count>{len(labels)}</channel_count>"
            f"<nominal_srate>{rate}</nominal_srate><channel_format>{'string' if is_text else 'float32'}"
            f"</channel_format><desc><channels>{channels}</channels></desc></info>"
        )
        rows = (
            [bytes([1, len(text)]) + text.encode() for text in samples]
            if is_text
            else [row.astype("<f4").tobytes() for row in samples.T]
        )
        body = b"".join(struct.pack("<Bd", 8, stamp) + row for stamp, row in zip(stamps, rows, strict=True))
        content += chunk(2, stream + header.encode()) + chunk(3, stream + struct.pack("<BI", 4, len(rows)) + body)
    path.write_bytes(content)
    return path


def text(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows), ""]))
    return path
