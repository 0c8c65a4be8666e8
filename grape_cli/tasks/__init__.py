"""What differs between generation, language modelling and method naming."""

from grape_cli.tasks.base import Task
from grape_cli.tasks.generation import GenerationTask, LanguageModellingTask
from grape_cli.tasks.naming import NamingTask

# By `DatasetSpec.kind`.
TASKS: dict[str, type[Task]] = {
    "pairs": GenerationTask,
    "programs": LanguageModellingTask,
    "sampled": LanguageModellingTask,
    "naming": NamingTask,
}
