"""Train one member of the general study."""

from densemble.ensemble.assignment import Assignment, FinishedMember
from densemble.general.examples import ExampleFile
from densemble.general.member_folder import write_member
from densemble.general.member_settings import Member
from densemble.general.member_training import train_member
from densemble.likelihood.prior import Prior
from densemble.statistics.seeds import named_seed


def train(task: Assignment) -> FinishedMember:
    [training], [validation] = task.training, task.validation
    network, trained = train_member(
        Member.parse(task.recipe, task.name),
        Prior.model_validate_json(training.with_name("prior.json").read_bytes()),
        ExampleFile(training),
        ExampleFile(validation),
        named_seed(task.seed, "member", task.name),
        task.device,
        task.supervision,
    )
    return FinishedMember(lambda folder: write_member(folder, network), trained.history)
