"""The recording in a file of --inputs."""

from pathlib import Path

import numpy as np

from runparity._base.errors import UsageError

SOUND_SUFFIXES = (".wav", ".flac", ".mp3")
_LONGEST_SECONDS = 60


def read_sound(file: Path, rate: int) -> tuple[np.ndarray, list[str]]:
    """One channel at that rate, and remarks on what was done to it."""
    import soundfile
    from scipy.signal import resample_poly

    try:
        with soundfile.SoundFile(file) as stored:
            own_rate, limit = stored.samplerate, _LONGEST_SECONDS * stored.samplerate
            channels = stored.read(limit + 1, dtype="float32", always_2d=True)
    except soundfile.SoundFileError as error:
        raise UsageError(f"cannot read {file} as sound ({error}). Remove it.") from None
    if not 0 < len(channels) <= limit:
        problem = f"is over {_LONGEST_SECONDS} s long. Cut it" if len(channels) else ""
        raise UsageError(f"{file} {problem or 'holds no sound. Remove it'}.")
    sound, remarks = _mono(channels)
    if not np.ptp(sound):
        remarks.append("silent")
    if own_rate != rate:
        remarks.append(f"resampled to {rate:,} Hz")
        sound = resample_poly(sound, rate, own_rate)
    return sound, remarks


def _mono(channels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    if channels.shape[1] == 1:
        return channels[:, 0], []
    powers = channels.var(0)
    # The powers of unrelated channels add up. With under half of that, they are in opposite phase.
    if channels.sum(1).var() < powers.sum() / 2:
        return channels[:, powers.argmax()], ["read from one channel, since the channels cancel"]
    return channels.mean(1), ["mixed to mono"]
