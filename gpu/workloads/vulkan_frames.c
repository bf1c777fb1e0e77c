// Renders frames without a window. Usage: vulkan_frames FRAMES SIDE PASSES
//
// A frame is one submission with the label `frame`. In it, each pass has the label `pass`, and the label `copy` reads
// the image back. The program times `copy` with its own queries, and prints the total and the median time of a frame.

#include "frame_times.h"
#include "vulkan_device.h"

int main(int count, char** words) {
  if (count != 4) return 2;
  int frames = atoi(words[1]), passes = atoi(words[3]);
  open_device(VK_API_VERSION_1_1, NULL, atoi(words[2]));
  VkQueryPool queries;
  CHECK(vkCreateQueryPool(
      device,
      INFO(VkQueryPoolCreateInfo, QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = 2), NULL,
      &queries));
  VkCommandBuffer commands = new_commands(VK_COMMAND_BUFFER_LEVEL_PRIMARY);
  double copy_ns = 0;
  for (int frame = 0; frame < frames; frame++) {
    begin_frame();
    begin(commands, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
    vkCmdResetQueryPool(commands, queries, 0, 2);
    begin_label(commands, "frame");
    for (int pass = 0; pass < passes; pass++) {
      begin_label(commands, "pass");
      vkCmdSetDepthBias(commands, 0.5f, 0, 2);
      clear(commands, (frame + pass) % 7 / 7.0f);
      end_label(commands);
    }
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, 0);
    begin_label(commands, "copy");
    copy_to_host(commands);
    end_label(commands);
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, 1);
    end_label(commands);
    CHECK(vkEndCommandBuffer(commands));
    submit_and_wait(1, &commands);
    uint64_t ticks[2];
    CHECK(vkGetQueryPoolResults(device, queries, 0, 2, sizeof ticks, ticks, sizeof *ticks,
                                VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT));
    copy_ns += (ticks[1] - ticks[0]) * (double)properties.limits.timestampPeriod;
    end_frame();
  }
  printf("renderer %s\nchecksum %u\ncopy_ns %.0f\nframe_ns %.0f\n", properties.deviceName, checksum(), copy_ns,
         median_frame_ns());
  vkDestroyQueryPool(device, queries, NULL);
  close_device();
}
