from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info

from priorly.numerics.threads import single_threaded_blas


def blas_threads():
    return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}


def limited():
    with single_threaded_blas():
        return blas_threads()


def test_blas_is_limited_and_restored_whichever_thread_asked_first():
    before = blas_threads()
    with ThreadPoolExecutor(1) as pool:
        assert [pool.submit(limited).result(), limited(), pool.submit(limited).result()] == [
            {1}
        ] * 3
    assert blas_threads() == before
