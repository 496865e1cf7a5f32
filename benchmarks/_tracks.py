"""Simulated tracks and throw-away models for the reconstruction benchmarks."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from densemble.planning.configuration import load_study, preset_path
from densemble.polarimetry.member_settings import MemberSettings
from densemble.polarimetry.model import build_network
from densemble.polarimetry.model_folder import Description, StoredMember, write_model
from densemble.polarimetry.networks.interface import TrackNetwork
from densemble.polarimetry.thresholds import Thresholds
from densemble.statistics.seeds import named_seed
from densemble.tracks.batch import Tracks
from densemble.tracks.files import write_tracks
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.simulate import simulate

PL2 = Source(power_law=2)
NOMINAL = Detector()
BUNDLED_STUDY = load_study([preset_path("bundled")])


def preset_member(preset: str, loss: str, **training: object) -> MemberSettings:
    member = load_study([preset_path(preset)]).named_members()[f"{loss}-00"]
    return member.model_copy(update={"training": member.training.model_copy(update=training)})


def fresh_tracks(name: str, source: Source, events: int, detector: Detector = NOMINAL) -> Iterator[Tracks]:
    """From a random stream that no study uses."""
    return simulate(source, detector, events, named_seed(0, "benchmark", name))


def track_file(path: Path, source: Source, events: int, detector: Detector = NOMINAL) -> Path:
    write_tracks(path, fresh_tracks(path.stem, source, events, detector), {"simulated": True})
    return path


def training_file(path: Path, events: int) -> Path:
    return track_file(path, BUNDLED_STUDY.training_set.source, events, BUNDLED_STUDY.training_set.detector)


def model_of(
    folder: Path,
    settings: MemberSettings,
    networks: Sequence[TrackNetwork],
    thresholds: Thresholds | None = None,
) -> Path:
    folder.mkdir()
    member = StoredMember(name="benchmark", seed=0, settings=settings, validation_loss=0, validation_error=0)
    description = Description(thresholds=thresholds or Thresholds(), members=(member,) * len(networks))
    write_model(folder, description, [network.state_dict() for network in networks])
    return folder


def untrained_model(folder: Path, settings: MemberSettings, members: int) -> Path:
    """As slow as a trained one, which is all that a timing needs."""
    return model_of(
        folder, settings, [build_network(settings.network, settings.loss) for _ in range(members)]
    )
