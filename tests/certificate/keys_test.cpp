#include <gmock/gmock.h>
#include <rapidcheck.h>
#include <sys/stat.h>

#include "certificate/encoding.h"
#include "samples.h"
#include "support/results.h"
#include "support/scratch.h"

namespace onpar::certificate {
namespace {

using test::error_of;
using test::value_of;
using testing::HasSubstr;

TEST(Keys, MatchRfc8032AndSecuresystemslib) {
  const PrivateKey key = test_key();
  EXPECT_EQ(to_hex(value_of(key.sign(""))),
            "e5564300c360ac729086e2cc806e828a84877f1eb8e5d974d873e065224901555fb8821590a33bacc61e39701cf9b46bd25bf5f0"
            "595bbe24655141438e7a100b");
  EXPECT_THAT(key.public_key().pem(), HasSubstr("\nMCowBQYDK2VwAyEA11qYAYKxCrfVS/7TyWQHOg7hcvPapiMlrwIaaPcHURo=\n"));
  EXPECT_EQ(key.public_key().id(), "74c181c7ad8a0855d4b55e44d2ba87aabdddb196832571f15f92fece332e4916");
}

TEST(Keys, AreReadAsAMailLeavesThem) {
  const PrivateKey other = value_of(PrivateKey::generate());
  const std::string mailed = "Our keys:\r\n  " + replaced(test_key().public_key().pem(), "CrfVS", "Crf\r\n  VS");
  const std::vector<PublicKey> keys = value_of(parse_public_keys(mailed + other.public_key().pem()));
  ASSERT_EQ(keys.size(), 2U);
  EXPECT_EQ(keys[0].id(), test_key().public_key().id());
  EXPECT_EQ(keys[1].id(), other.public_key().id());
  EXPECT_EQ(value_of(PrivateKey::parse("  " + replaced(other.pem(), "\n", "\r\n  "))).pem(), other.pem());
}

TEST(Keys, OfTheWrongKindAreNamed) {
  EXPECT_THAT(error_of(parse_public_keys(test_key().pem())), HasSubstr("it is a private key"));
  EXPECT_THAT(error_of(PrivateKey::parse(test_key().public_key().pem())), HasSubstr("it is a public key"));
  EXPECT_THAT(error_of(parse_public_keys("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5")), HasSubstr("OpenSSH"));
  EXPECT_THAT(error_of(parse_public_keys(from_hex("302a300506032b656e032100") + std::string(32, 'x'))),
              HasSubstr("X25519"));
  EXPECT_THAT(error_of(parse_public_keys(test_key().public_key().pem().substr(0, 70))), HasSubstr("not a whole"));
  EXPECT_THAT(error_of(PrivateKey::parse(test_key().pem().substr(0, 70))), HasSubstr("not a whole"));
  EXPECT_THAT(error_of(PrivateKey::parse("")), HasSubstr("not a whole"));
}

TEST(Keys, OfSmallOrderAreRefusedInEverySpelling) {
  const std::string ones(60, 'f');
  for (const std::string& y :
       {std::string(64, '0'), "01" + std::string(62, '0'), "ec" + ones + "7f", "ed" + ones + "7f", "ee" + ones + "7f",
        std::string("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05"),
        std::string("c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a")}) {
    std::string point = from_hex(y);
    EXPECT_THAT(error_of(PublicKey::from_bytes(point)), HasSubstr("weak")) << y;
    point.back() = static_cast<char>(point.back() | 0x80);
    EXPECT_THAT(error_of(PublicKey::from_bytes(point)), HasSubstr("weak")) << y;
  }
}

TEST(Keys, AreSavedPrivatelyAndNeverOverwritten) {
  const test::Scratch scratch;
  value_of(save_key_pair(test_key(), scratch.file("ours")));
  struct stat status{};
  ASSERT_EQ(stat(scratch.file("ours.key").c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777U, 0600U);

  const PrivateKey other = value_of(PrivateKey::generate());
  EXPECT_THAT(error_of(save_key_pair(other, scratch.file("ours"))), HasSubstr("never overwritten"));
  EXPECT_EQ(test::content_of(scratch.file("ours.key")), test_key().pem());

  scratch.write("theirs.pub", "theirs");
  EXPECT_THAT(error_of(save_key_pair(other, scratch.file("theirs"))), HasSubstr("theirs.pub: it exists"));
  EXPECT_EQ(test::content_of(scratch.file("theirs.pub")), "theirs");
  EXPECT_FALSE(is_regular_file(scratch.file("theirs.key")));
}

TEST(Base64, HasOneSpellingInEachAlphabet) {
  EXPECT_EQ(from_base64("+/8="), "\xfb\xff");
  EXPECT_EQ(from_base64("-_8="), "\xfb\xff");
  for (const char* text : {"+_8=", "+/9=", "+/8", "+/8=\n\n\n\n", "    +/8=", "====", "A===", "QQ==QQ==", "    "}) {
    EXPECT_EQ(from_base64(text), std::nullopt) << text;
  }
  EXPECT_TRUE(rc::check([](const std::string& bytes) { RC_ASSERT(from_base64(to_base64(bytes)).value() == bytes); }));
}

}  // namespace
}  // namespace onpar::certificate
