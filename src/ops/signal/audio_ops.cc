// From a WAV file to a spectrogram, and on to mel-frequency cepstral coefficients.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/limits.h"
#include "base/polling.h"
#include "codecs/wav.h"
#include "kernels/fourier/fft.h"
#include "ops/family.h"
#include "ops/signal/fft_plans.h"

namespace tenon::core {
namespace {

using std::numbers::pi;

void infer_decode_wav(Infer& op) {
  with_rank(op.shape(0), 0, "the contents");
  const auto size = [&](std::string_view name) {
    const auto desired = op.attr<int64_t>(name);
    require(desired >= kUnknown, "{} must be -1 or more, but is {}", name, desired);
    return desired;
  };
  op.set_output(0, {size("desired_samples"), size("desired_channels")});
  op.set_output(1, Shape::scalar());
}

// Samples that the file lacks are silent, and channels that it lacks repeat its last one.
void run_decode_wav(Run& op) {
  const Audio audio = decode_wav(op.input(0).item<std::string>());
  op.set_output(1, Tensor::scalar(audio.sample_rate));
  const Shape& stored = audio.samples.shape();
  const Shape& desired = op.output_shape(0);
  if (compatible(stored, desired)) return op.set_output(0, audio.samples);
  const int64_t frames = desired[0] == kUnknown ? stored[0] : desired[0];
  const int64_t channels = desired[1] == kUnknown ? stored[1] : desired[1];
  fill_zeros(op.allocate_output(0, {frames, channels}));
  auto* out = op.output(0).data<float>();
  for (int64_t frame = 0; frame < std::min(frames, stored[0]); ++frame) {
    const float* in = audio.samples.data<float>() + frame * stored[1];
    for (int64_t c = 0; c < channels; ++c) *out++ = in[std::min(c, stored[1] - 1)];
  }
}

constexpr OpDef kDecodeWav{
    .schema =
        "DecodeWav(contents: string) -> (audio: float32, sample_rate: int32) "
        "where desired_channels: int = -1, desired_samples: int = -1",
    .infer = infer_decode_wav,
    .run = run_decode_wav,
};

int64_t fft_length(int64_t window_size) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(window_size)));
}

void infer_spectrogram(Infer& op) {
  const Shape audio = with_rank(op.shape(0), 2, "the audio");
  const auto size = op.attr<int64_t>("window_size");
  const auto stride = op.attr<int64_t>("stride");
  require(size >= 2 && size <= kernels::kLongestFft, "window_size must be from 2 to {}, but is {}",
          kernels::kLongestFft, size);
  require(stride > 0, "the stride must be positive, but is {}", stride);
  const int64_t windows = audio[0] < size ? 0 : 1 + (audio[0] - size) / stride;
  op.set_output(0, {audio[1], audio[0] == kUnknown ? kUnknown : windows, fft_length(size) / 2 + 1});
}

struct Spectrogram {
  explicit Spectrogram(const Run& op)
      : fft(plan_fft<kernels::RealFft<double>>(fft_length(op.attr<int64_t>("window_size")),
                                               op.output_shape(0)[0] * op.output_shape(0)[1])),
        window(op.attr<int64_t>("window_size")),
        stride(op.attr<int64_t>("stride")),
        is_squared(op.attr<bool>("magnitude_squared")) {
    const double step = 2 * pi / static_cast<double>(window.size());
    for (size_t i = 0; i < window.size(); ++i)
      window[i] = 0.5 - 0.5 * std::cos(step * static_cast<double>(i));
  }

  kernels::RealFft<double> fft;  // TensorFlow computes this op in float64 too.
  std::vector<double> window;    // Hann's, in its periodic form.
  int64_t stride;
  bool is_squared;
};

void run_spectrogram(Run& op) {
  const Spectrogram& plan = op.prepared([&] { return Spectrogram(op); });
  const int64_t channels = op.output_shape(0)[0];
  const int64_t windows = op.output_shape(0)[1];
  const auto* audio = op.input(0).data<float>();
  auto* magnitudes = op.output(0).data<float>();
  const int64_t length = plan.fft.length();
  const int64_t bins = plan.fft.bins();
  constexpr int64_t kMostSamples = 1 << 16;
  const int64_t at_once = std::clamp<int64_t>(kMostSamples / length, 1, kernels::kSignalsAtOnce);
  const auto transform_windows = [&](int64_t begin, int64_t end) {
    std::vector<double> signals(std::min(at_once, end - begin) * length);
    std::vector<complex128> spectra(std::min(at_once, end - begin) * bins);
    for (int64_t first = begin; first < end; first += at_once) {
      const int64_t count = std::min(at_once, end - first);
      for (int64_t row = first; row < first + count; ++row) {
        const float* in = audio + row % windows * plan.stride * channels + row / windows;
        double* const signal = &signals[(row - first) * length];
        for (size_t i = 0; i < plan.window.size(); ++i)
          signal[i] = in[i * channels] * plan.window[i];
      }
      plan.fft.forward(signals.data(), spectra.data(), count, Threads(1));
      float* out = magnitudes + first * bins;
      for (const complex128 bin : std::span(spectra).first(count * bins)) {
        const auto power = static_cast<float>(bin.real() * bin.real() + bin.imag() * bin.imag());
        *out++ = plan.is_squared ? power : std::sqrt(power);
      }
    }
  };
  op.threads().for_ranges(channels * windows, 10 * static_cast<double>(length), transform_windows);
}

constexpr OpDef kAudioSpectrogram{
    .schema =
        "AudioSpectrogram(input: float32) -> (spectrogram: float32) "
        "where window_size: int, stride: int, magnitude_squared: bool = false",
    .infer = infer_spectrogram,
    .run = run_spectrogram,
};

void infer_mfcc(Infer& op) {
  constexpr int64_t kMostBands = 1 << 12;  // Far more than any spectrum resolves.
  const Shape spectrogram = with_rank(op.shape(0), 3, "the spectrogram");
  with_rank(op.shape(1), 0, "the sample rate");
  require(spectrogram[2] == kUnknown || spectrogram[2] >= 2,
          "the spectrogram must have 2 frequencies or more, but has the shape {}", spectrogram);
  const int64_t rate = op.integer(1).value_or(1);
  require(rate > 0, "the sample rate must be positive, but is {}", rate);
  const float lower = op.attr<float>("lower_frequency_limit");
  const float upper = op.attr<float>("upper_frequency_limit");
  require(lower >= 0 && lower < upper, "the frequency limits {} and {} are not a range", lower,
          upper);
  const auto bands = op.attr<int64_t>("filterbank_channel_count");
  const auto coefficients = op.attr<int64_t>("dct_coefficient_count");
  require(bands >= 1 && bands <= kMostBands,
          "filterbank_channel_count must be from 1 to {}, but is {}", kMostBands, bands);
  require(coefficients >= 1 && coefficients <= bands,
          "dct_coefficient_count must be from 1 to {}, but is {}", bands, coefficients);
  op.set_output(0, {spectrogram[0], spectrogram[1], coefficients});
}

double to_mel(double hertz) { return 1127 * std::log1p(hertz / 700); }

/// Triangular bands that are evenly spaced in mels, and a cosine transform of their logarithms.
class Cepstrum {
 public:
  explicit Cepstrum(const Run& op) : bands_(op.attr<int64_t>("filterbank_channel_count")) {
    const auto bands = static_cast<double>(bands_);
    // For bands that the spectrum does not reach, TensorFlow gives zeros and no error.
    const double gain = place_bins(op) ? std::sqrt(2 / bands) : 0;
    check_allocation(op.output_shape(0)[2] * bands_, sizeof(double), "a table of cosines");
    cosines_.reserve(op.output_shape(0)[2] * bands_);
    for (int64_t k = 0; k < op.output_shape(0)[2]; ++k) {
      poll_interruption(bands_);
      for (int64_t band = 0; band < bands_; ++band) {
        const double angle =
            pi / bands * static_cast<double>(k) * (static_cast<double>(band) + 0.5);
        cosines_.push_back(gain * std::cos(angle));
      }
    }
  }

  /// `sums` is scratch space.
  void compute(const float* powers, std::vector<double>& sums, float* coefficients) const {
    constexpr double kSilence = 1e-12;
    poll_interruption(std::ssize(cosines_));
    sums.assign(bands_ + 2, 0);
    for (const Bin& bin : bins_) {
      const double magnitude = std::sqrt(double{powers[bin.index]});
      sums[bin.peak_below] += magnitude * bin.share_below;
      sums[bin.peak_below + 1] += magnitude * (1 - bin.share_below);
    }
    const std::span<double> bands = std::span(sums).subspan(1, bands_);
    for (double& band : bands) band = std::log(std::max(band, kSilence));
    for (auto row = cosines_.begin(); row != cosines_.end(); row += bands_) {
      *coefficients++ =
          static_cast<float>(std::inner_product(bands.begin(), bands.end(), row, 0.0));
    }
  }

 private:
  /// A frequency is shared by the peaks on its two sides. Peak 0 is the lower limit and the last is
  /// the upper one; those between are the bands'.
  struct Bin {
    int64_t index;
    int64_t peak_below;
    double share_below;
  };

  /// False if the spectrum ends below the upper limit.
  bool place_bins(const Run& op) {
    const double lower = op.attr<float>("lower_frequency_limit");
    const double upper = op.attr<float>("upper_frequency_limit");
    const auto count = static_cast<double>(op.shape(0)[2]);
    const auto rate = static_cast<double>(*op.integer(1));
    const double bin_width = rate / 2 / (count - 1);
    if (upper / bin_width >= count) return false;
    const double spacing = (to_mel(upper) - to_mel(lower)) / static_cast<double>(bands_ + 1);
    const auto last = static_cast<int64_t>(upper / bin_width);
    for (auto index = static_cast<int64_t>(1.5 + lower / bin_width); index <= last; ++index) {
      const double peaks =
          (to_mel(static_cast<double>(index) * bin_width) - to_mel(lower)) / spacing;
      const int64_t below = std::clamp<int64_t>(static_cast<int64_t>(peaks), 0, bands_);
      bins_.push_back({index, below, static_cast<double>(below + 1) - peaks});
    }
    return true;
  }

  int64_t bands_;
  std::vector<Bin> bins_;
  std::vector<double> cosines_;
};

void run_mfcc(Run& op) {
  const Cepstrum& cepstrum = op.prepared([&] { return Cepstrum(op); });
  const int64_t bins = op.shape(0)[2];
  const int64_t count = op.output_shape(0)[2];
  const auto* powers = op.input(0).data<float>();
  auto* coefficients = op.output(0).data<float>();
  op.threads().for_ranges(
      op.input(0).size() / bins, 20 * static_cast<double>(bins), [&](int64_t begin, int64_t end) {
        std::vector<double> sums;
        for (int64_t row = begin; row < end; ++row) {
          cepstrum.compute(powers + row * bins, sums, coefficients + row * count);
        }
      });
}

constexpr OpDef kMfcc{
    .schema =
        "Mfcc(spectrogram: float32, sample_rate: int32) -> (output: float32) where "
        "upper_frequency_limit: float = 4000, lower_frequency_limit: float = 20, "
        "filterbank_channel_count: int = 40, dct_coefficient_count: int = 13",
    .infer = infer_mfcc,
    .run = run_mfcc,
};

}  // namespace

void register_audio_ops(OpRegistry& registry) {
  registry.add({kDecodeWav, kAudioSpectrogram, kMfcc});
}

}  // namespace tenon::core
