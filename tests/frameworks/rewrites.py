"""Edits that change a program's text and none of its computation. Each gives the files of the new program."""

import ast
import builtins

ARITHMETIC = """
def subtract_from(value, change):
    value -= change
    return value

def subtract(left, right):
    return left - right
"""


def renamed(source):
    """Variables lose their names, and comments go."""
    tree = ast.parse(source)
    nodes = list(ast.walk(tree))
    bound = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    by_spelling = {node.arg for node in nodes if isinstance(node, ast.keyword)} | set(dir(builtins))
    by_spelling |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    # Words that an analysis of names would have taken for hints.
    hints = ["rank", "elapsed_seconds", "validation", "sweep_rate", "checkpoint"]
    names = {old: f"{hints[n % len(hints)]}_{n}" for n, old in enumerate(sorted(bound - by_spelling))}
    for node in nodes:
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        elif isinstance(node, ast.arg):
            node.arg = names.get(node.arg, node.arg)
    return {"train.py": "# second attempt, to time it\n" + ast.unparse(tree)}


class _Extractor(ast.NodeTransformer):
    def visit_AugAssign(self, node):
        self.generic_visit(node)
        if not isinstance(node.op, ast.Sub):
            return node
        target = ast.unparse(node.target)
        return ast.parse(f"{target} = arithmetic.subtract_from({target}, {ast.unparse(node.value)})").body[0]

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if not isinstance(node.op, ast.Sub):
            return node
        return ast.Call(ast.Name("arithmetic.subtract"), [node.left, node.right], [])

    def visit_Call(self, node):
        self.generic_visit(node)
        if getattr(node.func, "id", "") != "print":
            return node
        return ast.Call(ast.Name("logging.warning"), [ast.Constant(" ".join(["%s"] * len(node.args))), *node.args], [])


def extracted(source):
    """Updates move into another file, and what was printed is logged."""
    body = ast.unparse(_Extractor().visit(ast.parse(source)))
    return {"train.py": "import logging\nimport arithmetic\n" + body, "arithmetic.py": ARITHMETIC}


def moved(source):
    """The whole program becomes a function of another module."""
    tree = ast.parse(source)
    symbols = compile(tree, "train.py", "exec").co_names
    function = ast.parse(f"def run():\n    global {', '.join(name for name in symbols if name.isidentifier())}").body[0]
    function.body += tree.body
    experiment = ast.unparse(function).replace("'__main__'", "'experiment'")
    return {"train.py": "import experiment\n\nexperiment.run()\n", "experiment.py": experiment}


REWRITES = (renamed, extracted, moved)
