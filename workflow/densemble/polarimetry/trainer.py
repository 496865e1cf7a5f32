"""Train one member of the polarimetry study, which is stored as a model of its own."""

from densemble.digest import code_digest
from densemble.ensemble.training import Assignment, FinishedMember
from densemble.polarimetry.member_settings import MemberSettings
from densemble.polarimetry.member_training import LabelledTracks, train_member
from densemble.polarimetry.model_folder import Description, StoredMember, open_model_folder, write_model
from densemble.polarimetry.thresholds import Thresholds
from densemble.settings import Settings
from densemble.statistics.seeds import named_seed
from densemble.storage.parquet import read_stamp


class Recipe(Settings):
    member: MemberSettings
    thresholds: Thresholds = Thresholds()


def train(task: Assignment) -> FinishedMember:
    recipe = Recipe.parse(task.recipe, task.name)
    training = LabelledTracks.of(task.training, recipe.thresholds)
    validation = LabelledTracks.of(task.validation, recipe.thresholds)
    seed = named_seed(task.seed, "member", task.name)
    network, trained = train_member(
        recipe.member,
        training,
        validation,
        seed,
        task.device,
        task.threads,
        task.supervision,
        task.start_from,
    )
    provenance = {
        "code": code_digest(__name__),
        "training_tracks": sum(training.sizes),
        "simulation": read_stamp(task.training[0]).get("simulation"),
        "started_from": task.start_from and open_model_folder(task.start_from).hash,
    }
    member = StoredMember(
        name=task.name,
        seed=task.seed,
        settings=recipe.member,
        validation_loss=trained.best["validation_loss"],
        validation_error=trained.best["validation_error"],
        provenance=provenance,
    )
    description = Description(thresholds=recipe.thresholds, members=(member,))
    return FinishedMember(
        lambda folder: write_model(folder, description, [network.state_dict()]), trained.history
    )
