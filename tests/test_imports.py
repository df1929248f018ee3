from graphlib import TopologicalSorter

import grimp


def test_no_files_import_one_another_in_a_cycle():
    """Imports inside functions count; those for type checkers alone do not."""
    graph = grimp.build_graph("priorly", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)
