import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.runtime.plans import run_python


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_only_a_child_forked_before_first_use_may_use_the_device():
    result = run_python("""
        import os, signal, sys, threading, warnings
        import numpy as np
        from clgen.errors import ClgenError
        from clgen.runtime import open_device
        from tests.runtime.plans import SCALE, download, postponed, scale_plan, upload

        warnings.simplefilter("ignore", DeprecationWarning)

        def in_child(*actions):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                for action in actions:
                    try:
                        action()
                        print("ran")
                    except ClgenError as error:
                        print("refused" if "spawn" in str(error) else error)
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0  # not just any child: PoCL may be running its linker

        in_child(lambda: open_device(0).synchronize())  # importing has started no driver
        device = open_device(0)
        x, run = upload(device, np.ones(8, np.float32)), device.prepare(scale_plan(8))
        device.allocate(32)
        run([x.address] * 2, [2])
        in_child(
            lambda: open_device(0), lambda: device.allocate(32), lambda: run([x.address] * 2, [2]),
            lambda: download(device, x.address, 8), lambda: device.write(x.address, np.ones(1)),
            lambda: device.copy(x.address, x.address + 4, 4), lambda: device.builder.build(SCALE),
            device.synchronize, device.memory.empty_cache,
            lambda: postponed(device, scale_plan(8), threading.Event().wait)([x.address] * 2, [2]),
        )
        print(download(device, x.address, 1)[0])
    """)
    assert (result.stdout.split(), result.stderr) == (["ran", *["refused"] * 10, "2.0"], "")


def test_a_process_with_no_writable_home_runs_and_exits_with_work_in_flight(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "temporary").mkdir()
    home = str(tmp_path / "file" / "home")
    environment = {name: text for name, text in os.environ.items() if name != "POCL_CACHE_DIR"}
    environment |= dict.fromkeys(("HOME", "XDG_CACHE_HOME", "CLGEN_CACHE_DIR"), home)
    script = """
        import numpy as np
        from clgen.runtime import open_device
        from tests.runtime.plans import download, scale_plan, upload

        device = open_device(0)
        x, run = upload(device, np.ones(2**18, np.float32)), device.prepare(scale_plan(2**18))
        run([x.address] * 2, [3])
        print(download(device, x.address, 1)[0])
        for _ in range(100):
            run([x.address] * 2, [1])
            device.write(x.address, np.ones(8, np.float32))
    """
    result = run_python(script, environment | {"TMPDIR": str(tmp_path / "temporary")})
    assert (result.returncode, result.stdout, result.stderr) == (0, "3.0\n", "")
    assert not list((tmp_path / "temporary").iterdir())


def test_processes_that_build_one_kernel_at_once_share_the_cache(tmp_path):
    script = """
        import numpy as np
        from clgen.runtime import open_device
        from clgen.runtime.driver import quirks
        from tests.runtime.plans import download, scale_plan, upload

        quirks.keeps_own_build_cache = lambda info: False
        device = open_device(0)
        x = upload(device, np.ones(64, np.float32))
        device.prepare(scale_plan(64))([x.address] * 2, [3])
        print(download(device, x.address, 1)[0])
    """
    environment = os.environ | {"CLGEN_CACHE_DIR": str(tmp_path)}
    with ThreadPoolExecutor(2) as pool:  # the third starts when one is done, and loads what they stored
        results = list(pool.map(lambda _: run_python(script, environment), range(3)))
    assert {(result.returncode, result.stdout, result.stderr) for result in results} == {(0, "3.0\n", "")}
    assert [path.suffix for path in (tmp_path / "kernels").iterdir()] == [".bin"]
