#include <gmock/gmock.h>

#include "certificate/encoding.h"
#include "samples.h"
#include "support/results.h"

namespace onpar::certificate {
namespace {

using test::error_of;
using test::value_of;
using testing::HasSubstr;

std::string with_field(const std::string& field) {
  return "{" + field + "," + envelope_text(small_certificate()).substr(1);
}

TEST(Envelope, SignsThePublishedVector) {
  Envelope envelope{.payload_type = "http://example.com/HelloWorld", .payload = "hello world"};
  EXPECT_EQ(signed_bytes(envelope), "DSSEv1 29 http://example.com/HelloWorld 11 hello world");
  value_of(add_signature(envelope, test_key()));
  EXPECT_EQ(to_base64(envelope.signatures[0].bytes),
            "4DHX3Zn4qpBKvEj7maE8O9u9bjXEnPLLnyXVUJ2PXJR8DSLcL3QDpFvfJOj3pB/SPHsl6Jg4boxsMb6KvuYABw==");
}

TEST(Envelope, FailsWithAnyByteFlippedOrMissing) {
  const std::string text = envelope_text(small_certificate());
  ASSERT_EQ(standing_of(text), "verified");
  for (size_t at = 0; at < text.size(); ++at) {
    for (const size_t bit : {size_t{0}, at % 7 + 1}) {
      std::string edited = text;
      edited[at] = static_cast<char>(edited[at] ^ 1 << bit);
      ASSERT_NE(standing_of(edited), "verified") << "byte " << at << ", bit " << bit;
    }
    if (text[at] == ' ' || text[at] == '\n') continue;
    ASSERT_NE(standing_of(std::string(text).erase(at, 1)), "verified") << "without byte " << at;
    ASSERT_THAT(standing_of(text.substr(0, at)), HasSubstr("refused")) << "cut at byte " << at;
  }
}

TEST(Envelope, ToleratesWhatTheStandardDemands) {
  const Envelope envelope = small_certificate();
  const std::string text = envelope_text(envelope);
  EXPECT_EQ(standing_of(with_field(R"("note": {"verdict": "pass\n", "n": 18446744073709551616})")), "verified");
  EXPECT_EQ(standing_of(replaced(text, R"("sig")", R"("cert": "x", "sig")")), "verified");
  EXPECT_EQ(standing_of("\r\n\t" + Json::parse(text).dump()), "verified");

  const std::string standard = to_base64(envelope.payload);
  std::string url_safe = standard;
  std::ranges::replace(url_safe, '+', '-');
  EXPECT_EQ(standing_of(replaced(text, standard, url_safe)), "changed") << "the two alphabets mixed";
  std::ranges::replace(url_safe, '/', '_');
  EXPECT_EQ(standing_of(replaced(text, standard, url_safe)), "verified");
}

TEST(Envelope, ClosesTheTrapsThatOtherVerifiersLeave) {
  const Envelope envelope = small_certificate();
  const std::string text = envelope_text(envelope);
  const std::string sig = to_base64(envelope.signatures[0].bytes);
  const std::string forged = '"' + to_base64(replaced(envelope.payload, "fail", "pass")) + '"';
  std::string spare_bits = sig;
  ++spare_bits[sig.size() - 3];
  Envelope twice = envelope;
  twice.signatures.push_back(envelope.signatures[0]);

  for (const std::string& edited :
       {with_field(R"("payload":)" + forged), with_field(R"("Payload":)" + forged),
        with_field(R"("pay\u006coad":)" + forged), with_field(R"("\u017fignatures": [])"),
        replaced(text, sig, spare_bits), replaced(text, "==", ""),
        replaced(text, sig, sig.substr(0, 40) + "\\n" + sig.substr(40)),
        replaced(text, "application/", "application\\/"), replaced(text, R"("sig")", R"("\u0073ig")"),
        replaced(text, R"("signatures")", R"("signatures": [], "old")"), replaced(text, R"("keyid")", R"("hint")"),
        replaced(text, "74c181", "74C181"), envelope_text(twice)}) {
    EXPECT_EQ(standing_of(edited), "changed") << edited;
  }
  for (const std::string& edited : {text + "{}", text + '\0', text + std::string("\0more", 5), "\xEF\xBB\xBF" + text}) {
    EXPECT_THAT(standing_of(edited), HasSubstr("refused"));
  }
}

TEST(Envelope, RefusesASignaturePastTheGroupOrder) {
  Envelope envelope = small_certificate();
  const std::string order = from_hex("edd3f55c1a631258d69cf7a2def9de1400000000000000000000000000000010");
  unsigned carry = 0;
  for (size_t at = 0; at < order.size(); ++at, carry >>= 8U) {
    char& byte = envelope.signatures[0].bytes[32 + at];
    carry += static_cast<unsigned char>(byte) + static_cast<unsigned char>(order[at]);
    byte = static_cast<char>(carry);
  }
  EXPECT_EQ(standing_of(envelope_text(envelope)), "changed");
}

TEST(Envelope, TakesASecondSignatureAndKeepsItsId) {
  Envelope envelope = small_certificate();
  const std::string id = certificate_id(envelope);
  EXPECT_THAT(id, testing::MatchesRegex("([0-9A-HJKMNP-TV-Z]{4}-){2}[0-9A-HJKMNP-TV-Z]{4}"));
  const PrivateKey theirs = value_of(PrivateKey::generate());
  value_of(add_signature(envelope, theirs));
  EXPECT_EQ(certificate_id(envelope), id);
  EXPECT_THAT(error_of(add_signature(envelope, theirs)), HasSubstr("already"));

  const std::vector both{trusting(test_key()), trusting(theirs, "theirs.pub"), trusting(theirs, "copy.pub")};
  EXPECT_EQ(check_signatures(envelope, both).signers.size(), 2U);
  EXPECT_EQ(check_signatures(envelope, std::span(both).first(1)).other_signatures, 1U);
  EXPECT_EQ(check_signatures(envelope, {}).standing, Standing::untrusted);

  envelope.signatures[1].bytes[0] ^= 1;
  EXPECT_EQ(check_signatures(envelope, both).standing, Standing::changed) << "one good signature excuses no bad one";
}

TEST(Envelope, StatesItsLimits) {
  EXPECT_THAT(standing_of(std::string(max_certificate_bytes + 1, ' ')), HasSubstr("64 MiB"));
  EXPECT_THAT(standing_of(with_field(R"("a":)" + std::string(100, '[') + std::string(100, ']'))), HasSubstr("nests"));
  std::string many = R"("a": [0)";
  for (int count = 0; count < 10'000; ++count) many += ",0";
  EXPECT_THAT(standing_of(with_field(many + "]")), HasSubstr("10,000"));
  EXPECT_THAT(standing_of(""), HasSubstr("empty"));
  EXPECT_THAT(standing_of(small_result().dump()), HasSubstr("not a certificate"));
}

TEST(Envelope, IsRecognisedWithALongPayloadFirst) {
  EXPECT_TRUE(looks_like_envelope(R"({"payload": "eyJ)" + std::string(65'000, 'A')));
  EXPECT_FALSE(looks_like_envelope(R"({"traceEvents": [{"args": {"payload": "abc"}}]})"));
}

}  // namespace
}  // namespace onpar::certificate
