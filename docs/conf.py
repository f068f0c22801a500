"""Builds the manual, with no network: sphinx-build -W docs docs/_build"""

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml

import halfseen

project = "halfseen"
release = halfseen.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
# Two prices in one sentence are no formula.
myst_dmath_allow_space = False
myst_dmath_allow_digits = False

autosummary_ignore_module_all = False
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]

html_theme = "furo"
html_title = f"halfseen {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_math_renderer = "mathml"
html_show_copyright = False
html_copy_source = False


def write_formula(translator, node):
    """As MathML, which browsers draw with no script to fetch. Faulty TeX stops the build."""
    formula = tex2mathml(node.astext(), as_block=isinstance(node, nodes.math_block))
    translator.body.append(formula)
    raise nodes.SkipNode


def is_scikit_learns(app, what, name, member, skip, options):
    """Leaves out the methods that scikit-learn adds to each estimator."""
    return getattr(member, "__module__", None) == "sklearn.utils._metadata_requests" or None


def setup(app):
    app.connect("autodoc-skip-member", is_scikit_learns)
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
    return {"parallel_read_safe": True}
