#include "base/files.h"

#include <dirent.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>

#include "base/error.h"
#include "base/scope_exit.h"

namespace slipstream {
namespace {

class Files : public ::testing::Test {
 protected:
  using Contents = std::map<std::string, std::string>;

  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override {
    for (const auto& [name, contents] : all()) std::remove(path(name).c_str());
    rmdir(folder_.c_str());
  }

  std::string path(const std::string& name) const { return text(folder_, '/', name); }

  Contents all() const {
    Contents found;
    DIR* entries = opendir(folder_.c_str());
    while (const dirent* entry = readdir(entries)) {
      if (entry->d_name[0] == '.') continue;
      char start[64];
      std::FILE* file = std::fopen(path(entry->d_name).c_str(), "re");
      found[entry->d_name].assign(start, std::fread(start, 1, sizeof start, file));
      std::fclose(file);
    }
    closedir(entries);
    return found;
  }

 private:
  std::string folder_ = ::testing::TempDir() + "slipstream-XXXXXX";
};

TEST_F(Files, ReplacingFollowsLinksAndKeepsPermissions) {
  replace_file(path("cache"), "older");
  ASSERT_EQ(chmod(path("cache").c_str(), 0600), 0);
  ASSERT_EQ(symlink("cache", path("link").c_str()), 0);
  replace_file(path("link"), "new");
  EXPECT_EQ(all(), (Contents{{"cache", "new"}, {"link", "new"}}));
  struct stat status = {};
  ASSERT_EQ(stat(path("cache").c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777, 0600U);
}

TEST_F(Files, ANewFileTakesTheNextFreeName) {
  EXPECT_EQ(write_new_file(path("trace.json"), "1"), path("trace.json"));
  EXPECT_EQ(write_new_file(path("trace.json"), "2"), path("trace-1.json"));
  EXPECT_EQ(all(), (Contents{{"trace.json", "1"}, {"trace-1.json", "2"}}));
}

TEST_F(Files, AnUnwritablePathIsAnError) {
  EXPECT_THROW(replace_file(path("missing/cache"), "new"), Error);
  EXPECT_THROW(write_new_file(path("missing/trace"), "new"), Error);
  ASSERT_EQ(mkdir(path("folder").c_str(), 0700), 0);
  EXPECT_THROW(replace_file(path("folder"), "new"), Error);
  EXPECT_EQ(all(), (Contents{{"folder", ""}}));
}

// A limit on the size of files cuts a write short, as a full disk does.
TEST_F(Files, AFullDiskLeavesOnlyTheOlderFile) {
  replace_file(path("cache"), "older");
  int failures = 0;
  {
    rlimit usual = {};
    ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
    const rlimit tiny = {8, usual.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    const ScopeExit restore([&] {
      setrlimit(RLIMIT_FSIZE, &usual);
      std::signal(SIGXFSZ, handler);
    });
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &tiny), 0);
    for (const bool replaces : {true, false}) {
      try {
        replaces ? replace_file(path("cache"), "longer than the limit")
                 : static_cast<void>(write_new_file(path("cache"), "longer than the limit"));
      } catch (const Error&) {
        ++failures;
      }
    }
  }
  EXPECT_EQ(failures, 2);
  EXPECT_EQ(all(), (Contents{{"cache", "older"}}));
}

}  // namespace
}  // namespace slipstream
