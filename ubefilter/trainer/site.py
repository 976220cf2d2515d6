"""Training as a site's configuration asks for it."""

from msgspec.structs import replace

from ubefilter.config.site import Config
from ubefilter.trainer.recipe import Recipe, load_recipe


def site_recipe(config: Config) -> Recipe:
    """The configured recipe, told of the site's subject tag so that it never learns from it."""
    recipe = load_recipe(config.training.recipe)
    if not (tag := config.policy.subject_tag):
        return recipe
    features = replace(recipe.features, subject_tags=(*recipe.features.subject_tags, tag))
    return replace(recipe, features=features)
