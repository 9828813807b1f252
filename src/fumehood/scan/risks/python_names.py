"""Python's risky names. Built-ins go bare."""

from fumehood.scan.risks import rules

NAMES = rules.table(
    (rules.EVAL, "eval exec code.{interact,InteractiveConsole,InteractiveInterpreter} pdb.{run,runeval}"),
    (
        rules.BUILDS_CODE,
        """compile types.{CodeType,FunctionType} runpy.{run_path,run_module} imp.load_source
        importlib.util.spec_from_file_location importlib.machinery.{SourceFileLoader,SourcelessFileLoader}""",
    ),
    (
        rules.UNPICKLES,
        """pickle.{load,loads,Unpickler} dill.{load,loads} cloudpickle.{load,loads} marshal.{load,loads}
        shelve.open joblib.load jsonpickle.decode pandas.read_pickle
        yaml.{unsafe_load,unsafe_load_all,Loader,CLoader,UnsafeLoader,CUnsafeLoader}""",
    ),
    (
        rules.SPAWNS,
        """os.{system,popen,startfile,posix_spawn,posix_spawnp} pty.spawn pexpect.{spawn,run}
        os.exec{l,le,lp,lpe,v,ve,vp,vpe} os.spawn{l,le,lp,lpe,v,ve,vp,vpe} _posixsubprocess.fork_exec
        subprocess.{run,call,check_call,check_output,Popen,getoutput,getstatusoutput}
        asyncio.create_subprocess_{exec,shell} asyncio.subprocess.create_subprocess_{exec,shell}""",
    ),
    (rules.FORKS, "os.{fork,forkpty} pty.fork"),
    (rules.WORKERS, "multiprocessing.{Process,Pool} concurrent.futures.ProcessPoolExecutor"),
    (
        rules.LISTENS,
        """socket.create_server asyncio.{start_server,start_unix_server} wsgiref.simple_server.make_server
        socketserver.{TCPServer,UDPServer,ThreadingTCPServer,ThreadingUDPServer,ForkingTCPServer}
        http.server.{HTTPServer,ThreadingHTTPServer,test} xmlrpc.server.SimpleXMLRPCServer uvicorn.run
        aiohttp.web.run_app websockets.serve waitress.serve multiprocessing.connection.Listener""",
    ),
    (rules.SOCKET, "socket.{socket,create_connection,fromfd} asyncio.open_connection telnetlib.Telnet"),
    (
        rules.FRAMES,
        """sys.{_getframe,_current_frames,settrace,setprofile} gc.get_{objects,referrers,referents}
        inspect.{currentframe,stack,trace,getouterframes,getinnerframes}""",
    ),
    (
        rules.NATIVE,
        """ctypes.{CDLL,PyDLL,WinDLL,cdll,pydll,windll,pythonapi,CFUNCTYPE,PYFUNCTYPE,cast,memmove,memset,
        string_at,py_object,dlopen} cffi.FFI""",
    ),
)
# On any object.
ATTRIBUTES = rules.table(
    (rules.ESCAPES, "__subclasses__ __globals__ __builtins__ f_builtins"),
    (rules.FRAMES, "f_back f_globals f_locals gi_frame cr_frame ag_frame tb_frame"),
    (rules.ANCESTRY, "__base__ __bases__ __mro__ __code__ __closure__"),
    (rules.LISTENS, "serve_forever"),
)
# A keyword that makes a loader unpickle.
UNSAFE_KEYWORDS = {"allow_pickle": True, "weights_only": False}
# Harmless with a function or a literal, which is followed; `eval` with other text.
TAKE_CODE = rules.words("timeit.timeit timeit.repeat timeit.Timer cProfile.run profile.run")
IMPORTERS = rules.words("__import__ importlib.import_module importlib.__import__ pkgutil.resolve_name")
# Also reached as a member of any module that imports them, as in `shutil.os`.
POWERFUL = rules.words("os sys subprocess builtins importlib ctypes socket")
SYNONYMS = {
    **dict.fromkeys(("posix", "nt", "_os"), "os"),
    **{f"_{name}": name for name in ("sys", "socket", "pickle", "ctypes")},
    "__builtins__": "builtins",
}
