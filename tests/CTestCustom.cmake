# ctest reads this on every run. It lists skipped tests, but not why they were skipped.
if(NOT DEFINED ENV{SHARDPLAN_BROWSER})
  set(CTEST_CUSTOM_POST_TEST
      "echo BrowserTest is skipped, so no browser has checked the HTML pages. To run it, install"
      "echo Debian package chromium-headless-shell and set SHARDPLAN_BROWSER=chromium-headless-shell.")
endif()
