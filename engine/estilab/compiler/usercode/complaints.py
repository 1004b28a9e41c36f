"""Why a user's function does not compile, in their words, with the nearest thing that does."""

import linecache
import re
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from numba.core import ir
from numba.core.types import abstract

from estilab.compiler.forms import FORMS, short
from estilab.compiler.usercode import origins
from estilab.compiler.wording import CLOSES, OPENS, described
from estilab.errors import InputError

_PACKAGE = Path(__file__).parents[2]
_INSTEAD = {  # by the name of a function, a class or a package
    "estilab.fit.ols": "linregress OLS WLS ols LinearRegression",
    "estilab.fit.glm": "GLM glm Logit logit Probit Poisson NegativeBinomial LogisticRegression",
    "estilab.fit.cox": "PHReg phreg CoxPHFitter logrank",
    "estilab.fit.mixed": "MixedLM mixedlm",
    "estilab.fit.maximum": "minimize fmin fmin_bfgs fmin_l_bfgs_b",
    "estilab.fit.least_squares": "curve_fit least_squares leastsq",
    "estilab.bootstrap": "bootstrap",
    "estilab.permutation_test": "permutation_test",
    "optimize.brentq": "root_scalar fsolve newton bisect brenth ridder root",
    "optimize.minimize_scalar": "fminbound golden brent",
    "stats.spearmanr": "kendalltau",
    "stats.mannwhitneyu": "ranksums kruskal",
    "stats.ttest_ind": "f_oneway",
    "np.trapezoid": "quad simpson trapezoid",
    "`@` with np.sum": "einsum tensordot inner matmul",
    "np.column_stack": "add_constant block",
    "np.repeat": "tile",
    "a loop": "apply_along_axis vectorize",
    "np.linalg": "solve inv lstsq cholesky eigh svd det qr pinv",
    "np.fft": "fft ifft rfft irfft",
    "estilab.fit": "statsmodels sklearn lifelines",
    "a named tuple of arrays": "pandas",
}
_NEAREST = {name: remedy for remedy, names in _INSTEAD.items() for name in names.split()}
_CONTAINERS: dict[type, str] = {list: "an array or a tuple", dict: "a named tuple", set: "a tuple"}
_STATEMENTS = {
    "UNPACK_EX": "a starred name, as in `a, *rest = …`,",
    "IMPORT": "an import inside the function",
    "WITH": "`with`",
    "CLASS": "a class inside the function",
}
_PATTERNS = {  # of Numba's complaints, whose types have been described
    r"Unknown attribute '(\w+)' of type rng": r"rng.\1 does not compile",
    r"Unknown attribute '(\w+)' of type (.+)": r"compiled, \2 has no `\1`",
    r"Cannot unify (.+) and (.+) for '([A-Za-z_]\w*)": r"\3 is \1 in one place and \2 in another. Give it one kind",
    r"Cannot unify (.+) and (.+) for": r"a value is \1 in one place and \2 in another",
    r"Can't unify return type from the following types: (.+)": r"its branches must return one kind of value, not \1",
    r"'NoneType' object has no attribute 'args'": "an array cannot hold what is put into it",
    r"Cannot infer the type of variable '([A-Za-z_]\w*)": r"nothing shows what \1 holds. Make it an array",
    r"Exception matching is limited": "only `except Exception` compiles",
    r"(failed to unpack|invalid tuple length|Invalid use of getiter)": "it unpacks or loops over the wrong value",
}
_OPERATORS = {"getitem": "indexing", "setitem": "assigning to an index", "static_getitem": "indexing", "matmul": "`@`"}


class NotCompiled(InputError):
    @property
    def cause(self) -> str:
        return self.args[0]

    def __str__(self) -> str:
        return f"{self.cause} Change that line, or add jit=False to the decorator to run it as plain Python."


def no_form(value: object, written: str) -> str:
    """About a global, or a module's member, that has no compiled form."""
    if value is ir.UNDEFINED:
        return f"the name {written} is not defined"
    if type(value) in _CONTAINERS:
        return f"compiled code cannot read the {type(value).__name__} {written}. Make it {_CONTAINERS[type(value)]}"
    name, package = written.rpartition(".")[2], origins.package_of(getattr(value, "__module__", None))
    nearest = _NEAREST.get(getattr(value, "__name__", name)) or _NEAREST.get(package)
    if not nearest and hasattr(value, "numargs"):
        return f"{written} is not among the laws that compile. Write its formula with scipy.special"
    alike = {original.rpartition(".")[2]: short(original) for original in FORMS}
    nearest = nearest or next((alike[close] for close in get_close_matches(name, alike, 1, 0.75)), None)
    return f"{written} does not compile" + (f". The nearest thing that does is {nearest}" if nearest else "")


def _in_words(line: str) -> str:
    """With the names of Numba's types replaced. Each type that is alive is in its table."""
    kinds = {str(kind): kind for reference in list(abstract._typecache) if (kind := reference()) and str(kind) in line}
    names = "|".join(map(re.escape, sorted(kinds, key=len, reverse=True)))
    return re.sub(rf"(?<![\w'])(?:{names})(?![\w'])", lambda found: described(kinds[found[0]]), line) if kinds else line


def _call(name: str, given: str) -> str:
    """About a function that compiles, but not for these arguments."""
    if keywords := re.findall(r"(?:^|, )(\w+)=", _in_words(given)):
        return f"{name} does not compile as it is called here. Try it without `{'`, `'.join(keywords)}`"
    if name == "exception_match":
        return "only `except Exception` compiles"
    given = _in_words(given).replace(", ", " and ")
    if given.startswith("rng"):
        name, given = f"rng.{name}", given.removeprefix("rng").removeprefix(" and ")
    is_scalar_as_vector = name in ("len", "getitem", "static_getitem") and given.startswith("a float")
    hint = ". Annotate a vector parameter, as in beta: np.ndarray" if is_scalar_as_vector else ""
    if name in ("matmul", "dot") and ("whole" in given or "truth" in given):
        hint = ". Make both of floats, as with x.astype(np.float64)"
    return f"{_OPERATORS.get(name, name)} does not compile for {given or 'no arguments'}{hint}"


def _cause(page: str) -> str | None:
    if own := re.search(f"{OPENS}(.*?){CLOSES}", page):
        return own[1]
    if call := re.search(r">>> (?:<.*?>|[\w.]*?)(\w*)\((.*)\)", page):
        return _call("matmul" if "TypingError: '@'" in page else call[1].lstrip("_") or "the call", call[2])
    for line in map(_in_words, page.splitlines()[:8]):
        for pattern, sentence in _PATTERNS.items():
            if found := re.search(pattern, line):
                return found.expand(sentence)
    opcode = re.search(r"unsupported opcode \((\w+)\)", page)
    statement = next((text for word, text in _STATEMENTS.items() if opcode and word in opcode[1]), None)
    return statement and f"{statement} does not compile"


def _is_users(path: str) -> bool:
    file = Path(path)
    return "experiments" in file.parts or not (origins.is_installed(path) or file.resolve().is_relative_to(_PACKAGE))


def refusal(function: Callable[..., Any], error: Exception) -> InputError:
    """Numba's pages of text as a file, a line, a cause and the remedy. The user's innermost line comes first."""
    page = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    places = [found for found in re.finditer(r'File "([^"]+)", line (\d+)', page) if _is_users(found[1])]
    path, line = places[0].groups() if places else (function.__code__.co_filename, function.__code__.co_firstlineno)
    about_that_line = page[: places[0].start()] if places else page
    in_form = re.findall(f"{CLOSES}(.*?){CLOSES}", about_that_line)
    is_own = OPENS in about_that_line
    cause = in_form[-1] if in_form and not is_own else _cause(about_that_line)
    source = linecache.getline(path, int(line)).strip()
    cause = cause or (f"`{source}` does not compile" if source and places else "this kind of code does not compile")
    return NotCompiled(f"{Path(path).name}, line {line}: cannot compile {function.__name__}: {cause}.")
