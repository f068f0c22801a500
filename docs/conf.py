"""Builds the manual, with no network: sphinx-build -W docs docs/_build"""

import inspect
import re

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.util import logging
from sphinx.util.nodes import make_refnode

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
autodoc_member_order = "bysource"
add_module_names = False
maximum_signature_line_length = 88
toc_object_entries_show_parents = "hide"
napoleon_google_docstring = False
napoleon_attr_annotations = False
napoleon_use_param = False
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]

html_theme = "furo"
html_title = f"halfseen {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_math_renderer = "mathml"
html_show_copyright = False
html_copy_source = False


def write_formula(translator, node):
    """As MathML, which browsers draw with no script to fetch."""
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    tex = re.sub(r"\\arg\b", r"\\operatorname{arg}\\,", node.astext())  # which the converter lacks
    formula = convert(tex, display=display)
    if re.search(r"\\[a-zA-Z]|<mi>&</mi>", formula):  # left as it was written
        logging.getLogger(__name__).warning("TeX that cannot be drawn", location=node)
    translator.body.append(formula)
    raise nodes.SkipNode


def is_scikit_learns(app, what, name, member, skip, options):
    """Leaves out the methods that scikit-learn adds to each estimator."""
    return getattr(member, "__module__", None) == "sklearn.utils._metadata_requests" or None


class Written(str):
    __repr__ = str.__str__


def signature_as_written(app, what, name, member, options, signature, returned):
    """Keeps the names of halfseen.typing, which autodoc would spell out."""
    if what not in ("class", "function", "method") or not signature:
        return None
    if inspect.isclass(member) and "\nParameters\n" not in inspect.getdoc(member):
        return "", None  # a result, which users do not make
    found = inspect.signature(member)
    parameters = [
        each.replace(annotation=Written(each.annotation))
        for each in found.parameters.values()
        if each.annotation is not each.empty
    ]
    shown = re.sub(r"<\w+ '?(\w+)[^>]*>", r"\1", str(inspect.Signature(parameters)))
    return shown, None if what == "class" else found.return_annotation


def list_inherited(app, what, name, member, options, lines):
    """Links to the methods that a class inherits, which are described once."""
    if what != "class":
        return
    links = [
        f":py:obj:`~{base.__module__}.{base.__name__}.{method}`"
        for base in member.__mro__[1:]
        for method in vars(base)
        if base.__module__.startswith("halfseen.")
        and not method.startswith(("_", "set_"))
        and inspect.isfunction(vars(base)[method])
        and getattr(member, method) is vars(base)[method]
        and ":meta private:" not in (inspect.getdoc(vars(base)[method]) or ":meta private:")
    ]
    if links:
        lines += ["", ".. rubric:: Inherited methods", "", ", ".join(links), ""]


def link_by_last_name(app, env, node, content):
    """Links a type in a signature, which names no module, where only one has that name."""
    if node["refdomain"] != "py":
        return None
    found = {
        (each.docname, each.node_id)
        for name, each in env.domains.python_domain.objects.items()
        if name.endswith(f".{node['reftarget']}") and each.objtype in ("class", "data")
    }
    return (
        make_refnode(app.builder, node["refdoc"], *found.pop(), content)
        if len(found) == 1
        else None
    )


def setup(app):
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
    app.connect("autodoc-skip-member", is_scikit_learns)
    app.connect("autodoc-process-signature", signature_as_written)
    app.connect("autodoc-process-docstring", list_inherited, priority=900)
    app.connect("missing-reference", link_by_last_name)
