"""The calls that the rules know, as `names.Names` spells them: `()` stands for a call's result."""


def _each(owners: str, members: str) -> set[str]:
    return {f"{owner}.{member}" for owner in owners.split() for member in members.split()}


PATH = "pathlib.Path()"
RUN = "bitexact.Run()"

EPOCH_CLOCKS = _each("time", "time time_ns clock_gettime clock_gettime_ns")
# Their readings mean nothing alone, so one that is handed on is taken for part of a duration.
STOPWATCHES = {
    *_each("time", "monotonic monotonic_ns perf_counter perf_counter_ns"),
    *_each("time", "process_time process_time_ns thread_time thread_time_ns"),
    "timeit.default_timer",
}
CLOCKS = {
    *EPOCH_CLOCKS,
    *STOPWATCHES,
    *_each("datetime.datetime pandas.Timestamp", "now utcnow today"),
    *_each("arrow", "now utcnow"),
    *_each("pendulum", "now today yesterday tomorrow"),
    "datetime.date.today",
    "django.utils.timezone.now",
}
# These read the clock unless the argument at this position gives them a time.
CLOCKS_BY_DEFAULT = {
    **dict.fromkeys(_each("time", "localtime gmtime ctime asctime"), 0),
    "time.strftime": 1,
}

# Each draws from the system's entropy unless it is given a seed.
SEEDABLE = {
    "random.Random",
    *_each("numpy.random", "default_rng RandomState Generator PCG64 MT19937 Philox SFC64"),
}
DRAWS = {
    *_each(
        "random random.Random() random.SystemRandom()",
        "random randint randrange randbytes getrandbits choice choices sample shuffle uniform "
        "triangular gauss normalvariate lognormvariate expovariate betavariate gammavariate "
        "binomialvariate paretovariate vonmisesvariate weibullvariate",
    ),
    *_each(
        "numpy.random numpy.random.default_rng()",
        "random rand randn randint integers random_sample ranf sample bytes choice shuffle "
        "permutation permuted uniform normal standard_normal lognormal binomial multinomial "
        "multivariate_normal poisson exponential beta gamma dirichlet geometric laplace triangular",
    ),
    *_each("secrets", "choice randbelow randbits token_bytes token_hex token_urlsafe"),
    *_each("os", "urandom getrandom"),
}

IDS = {
    *_each("uuid uuid6 uuid_utils", "uuid1 uuid4 uuid6 uuid7"),
    *_each("shortuuid", "uuid random"),
    "nanoid.generate",
    "ulid.new",
}
IDS_BY_DEFAULT = {"ulid.ULID", "bson.ObjectId"}

REQUESTS = {
    *_each(
        "requests requests.Session() httpx httpx.Client() aiohttp aiohttp.ClientSession() "
        "urllib3 urllib3.PoolManager()",
        "get post put patch delete head options request stream send urlopen ws_connect",
    ),
    *_each("urllib.request", "urlopen urlretrieve build_opener().open"),
    *_each("http.client.HTTPConnection() http.client.HTTPSConnection()", "request"),
    *_each("socket", "create_connection getaddrinfo gethostbyname"),
    *_each("socket.socket()", "connect connect_ex sendto"),
    *_each("smtplib.SMTP() smtplib.SMTP_SSL()", "sendmail send_message"),
    *_each("websockets websockets.asyncio.client websockets.sync.client", "connect"),
    *_each("psycopg psycopg2 asyncpg pymysql mysql.connector", "connect"),
    "asyncio.open_connection",
}

# Where each takes its mode, which by default is to read.
OPENERS = {
    **dict.fromkeys(_each("io codecs gzip bz2 lzma tarfile aiofiles", "open"), 1),
    "open": 1,
    "zipfile.ZipFile": 1,
    "anyio.open_file": 1,
    f"{PATH}.open": 0,
}
# Each takes a path or an open file.
LOADERS = {
    *_each("numpy", "load loadtxt genfromtxt fromfile"),
    *_each("pandas polars", "read_csv read_json read_excel read_parquet read_table read_pickle"),
}
READS = {
    *_each(PATH, "read_text read_bytes iterdir glob rglob walk"),
    *_each("os", "listdir scandir walk"),
    *_each("glob", "glob iglob"),
    "configparser.ConfigParser().read",
    "fileinput.input",
}

POOL_METHODS = {
    *("submit", "map", "map_async", "imap", "imap_unordered"),
    *("apply", "apply_async", "starmap", "starmap_async"),
}
# The position and the keyword of the function that each runs elsewhere.
HANDOFFS = {
    **dict.fromkeys(_each("concurrent.futures.Executor()", "submit map"), (0, "fn")),
    **dict.fromkeys(_each("multiprocessing.Pool()", " ".join(POOL_METHODS)), (0, "func")),
    "threading.Thread": (1, "target"),
    "threading.Timer": (1, "function"),
    "multiprocessing.Process": (1, "target"),
    "_thread.start_new_thread": (0, "function"),
}
OPENS_A_RUN = _each("bitexact", "run join fork temporal_run")

_SPELLINGS = {
    "open": {"builtins.open"},
    "httpx": {"httpx2"},
    "httpx.Client": {"httpx.AsyncClient"},
    "requests.Session": {"requests.session", "requests.sessions.Session"},
    "random.SystemRandom": {"secrets.SystemRandom"},
    "numpy.random.default_rng()": _each("numpy.random", "RandomState() Generator()"),
    "pathlib.Path": {"pathlib.PosixPath", "pathlib.WindowsPath", "anyio.Path"},
    PATH: {
        *_each("pathlib.Path", "cwd() home()"),
        *_each(PATH, "parent parents[] resolve() absolute() expanduser() joinpath()"),
        *_each(PATH, "with_name() with_stem() with_suffix() iterdir()[] glob()[] rglob()[]"),
    },
    "concurrent.futures.Executor": _each(
        "concurrent.futures concurrent.futures.thread concurrent.futures.process",
        "ThreadPoolExecutor ProcessPoolExecutor InterpreterPoolExecutor",
    ),
    "multiprocessing": _each("multiprocessing", "dummy pool get_context()"),
    "multiprocessing.Pool": {"multiprocessing.ThreadPool"},
    RUN: {f"{opener}()" for opener in OPENS_A_RUN},
}
USUAL_SPELLING = {other: usual for usual, others in _SPELLINGS.items() for other in others}

# What `from module import *` is taken to bring in, and the types that are worth following.
KNOWN = {
    ".".join(parts[:length])
    for name in (
        *(*CLOCKS, *CLOCKS_BY_DEFAULT, *DRAWS, *IDS, *REQUESTS, *READS, *LOADERS, *HANDOFFS),
        *(*OPENS_A_RUN, *USUAL_SPELLING, RUN, "bitexact.propagate", "time.sleep"),
    )
    for parts in [name.replace("()", "").split(".")]
    for length in range(2, len(parts) + 1)
}
