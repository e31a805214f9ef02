import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import slipstream
from support import c_host, old_host

EXEC = [sys.executable, "-m", "slipstream", "exec"]
WHOLE = "6 of 6 operators delegated (6 on CpuAcc)"

# application.py MODEL [ARGUMENTS-OF-THE-INTERPRETER [TENSOR]]
APPLICATION = """
import sys
import numpy as np
try:
    from ai_edge_litert.interpreter import Interpreter, load_delegate
except ImportError:
    from tflite_runtime.interpreter import Interpreter, load_delegate
interpreter = Interpreter(sys.argv[1], **eval(sys.argv[2] if sys.argv[2:] else "{}"))
interpreter.allocate_tensors()
interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.ones((1, 16, 16, 3), np.float32))
interpreter.invoke()
index = {d["name"]: d["index"] for d in interpreter.get_tensor_details()}
for name in ["logits", *sys.argv[3:]]:
    print("result", interpreter.get_tensor(index[name]).sum())
print("partitions", sum(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details()))
"""
PRESERVE = "dict(experimental_preserve_all_tensors=True)"


def run(*words, status=0, **environment):
    environment = os.environ | {"COLUMNS": "1000"} | environment  # Long paths must not wrap.
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, env=environment)
    assert done.returncode == status, done.stderr
    return done


def numbers(word, done):
    return [float(number) for number in re.findall(rf"^{word} (\S+)$", done.stdout, re.MULTILINE)]


def assert_same_results(ours, theirs):
    assert numbers("result", theirs)
    assert numbers("result", ours) == pytest.approx(numbers("result", theirs), rel=1e-4)


@pytest.fixture(params=["this environment", "tflite-runtime 2.14"])
def application(request, save):
    python = sys.executable if request.param == "this environment" else old_host.python()
    return python, save(APPLICATION.encode(), "application.py")


@pytest.fixture
def spy(compiled):
    return compiled("spy_delegate.cc", "libspy.so")


def test_python_application_in_a_child_process(application, vision):
    done = run(*EXEC, "--threads", 2, "--", "sh", "-c", '"$@"; exit 3', "sh", *application, vision, status=3)
    assert f"slipstream: {vision}: {WHOLE}, 2 threads" in done.stderr
    assert_same_results(done, run(*application, vision))


def test_accelerators_come_before_slipstream_and_xnnpack_after(application, vision, spy, tmp_path):
    xnnpack = shutil.copy(spy, tmp_path / "libxnnpack_delegate.so")
    delegates = f"dict(experimental_delegates=[load_delegate('{xnnpack}'), load_delegate('{spy}')])"
    done = run(*EXEC, *application, vision, delegates)
    assert numbers("spy saw", done) == [6, 1]
    assert WHOLE in done.stderr


def test_inner_tensors_stay_readable(application, vision):
    # Even while it preserves all tensors, 2.14 on its own lets ADD overwrite "branch".
    expected = run(sys.executable, application[1], vision, PRESERVE, "branch", "features")
    preserved = run(*EXEC, *application, vision, PRESERVE, "branch", "features")
    kept = run(*EXEC, "-o", "keep-tensors=branch,features", *application, vision, PRESERVE, "branch", "features")
    for done in (preserved, kept):
        assert WHOLE in done.stderr
        assert_same_results(done, expected)
    assert numbers("partitions", kept) == [1]


def test_tf_lite_and_the_applications_own_sitecustomize(vision, tmp_path):
    """TensorFlow's module is stood in for by LiteRT's source under TensorFlow's name."""
    package = tmp_path / "tensorflow/lite/python"
    package.mkdir(parents=True)
    (package / "interpreter.py").write_text(
        "import importlib.util\n"
        "__file__ = importlib.util.find_spec('ai_edge_litert.interpreter').origin\n"
        "exec(open(__file__).read())\n"
    )
    (tmp_path / "sitecustomize.py").write_text("print('customised')")
    script = "import sys; from tensorflow.lite.python.interpreter import Interpreter; Interpreter(sys.argv[1])"
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    done = run(*EXEC, sys.executable, "-c", script, vision, PYTHONPATH=path)
    assert WHOLE in done.stderr
    assert done.stdout.count("customised") == 2  # In the command's own Python, and in the application's.


def test_a_failing_delegate_leaves_the_application_running(save, vision):
    script = save(APPLICATION.encode(), "application.py")
    done = run(*EXEC, "env", "SLIPSTREAM_LIBRARY=gone.so", sys.executable, script, vision)
    assert "not accelerated: SLIPSTREAM_LIBRARY names gone.so" in done.stderr
    assert len(numbers("result", done)) == 1


@pytest.fixture
def c_host_flags(spy):
    folder = Path(c_host.host_path()).parent
    return [spy, f"-L{folder}", "-llitert-lm", f"-Wl,-rpath,{folder}"]


@pytest.mark.parametrize("linked", ["into the program", "into a plug-in"])
def test_c_application(compiled, c_host_flags, vision, tmp_path, linked):
    if linked == "into the program":
        program = [compiled("application.c", "application", *c_host_flags), vision]
    else:
        call = (
            "import ctypes as c, os, sys; c.CDLL(sys.argv[1]).main(2, (c.c_char_p * 2)(b'', os.fsencode(sys.argv[2])))"
        )
        program = [sys.executable, "-c", call, compiled("application.c", "plugin.so", *c_host_flags), vision]
    # LD_PRELOAD cannot hold a space, though an installation's path can.
    folder = tmp_path / "my environment"
    folder.mkdir()
    for name in ("libslipstream.so", "libslipstream_preload.so"):
        (folder / name).symlink_to(Path(slipstream.library_path()).with_name(name))
    done = run(*EXEC, "--", *program, SLIPSTREAM_LIBRARY=str(folder / "libslipstream.so"))
    assert f"slipstream: {vision}: {WHOLE}, 2 threads" in done.stderr
    assert numbers("spy saw", done) == [6, 6]
    assert_same_results(done, run(*program))


def test_it_says_when_nothing_was_accelerated_and_forwards_signals():
    with subprocess.Popen(
        [*EXEC, "sh", "-c", "sleep 0.2; echo ready; exec sleep 60"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.terminate()
        assert b"created no interpreter" in process.stderr.read()
    assert process.returncode == 128 + signal.SIGTERM


def test_mistakes_show_before_the_application_starts(error):
    assert "cannot run no-such-program" in error("exec", "no-such-program")
    assert "colour" in error("exec", "-o", "colour=red", "true")
