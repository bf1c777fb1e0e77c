// Uses Vulkan's labels and submissions in the ways that restrict where a timestamp may go. The argument names the case.

#include <unistd.h>

#include "../../../gpu/workloads/vulkan_device.h"

static VkCommandBuffer primary(VkCommandBufferUsageFlags flags) {
  return begin(new_commands(VK_COMMAND_BUFFER_LEVEL_PRIMARY), flags);
}

static VkCommandBuffer ended(VkCommandBuffer commands) {
  CHECK(vkEndCommandBuffer(commands));
  return commands;
}

static void labelled_clear(VkCommandBuffer commands, const char* text) {
  begin_label(commands, text);
  clear(commands, 0.25f);
  end_label(commands);
}

static VkCommandBuffer only_clear(const char* text, VkCommandBufferUsageFlags flags) {
  VkCommandBuffer commands = primary(flags);
  labelled_clear(commands, text);
  return ended(commands);
}

// Three command buffers are recorded once and submitted five times, inside a label of the queue.
static void reuse(void) {
  char long_text[301] = {0};
  for (int at = 0; at < 300; at += 2) memcpy(long_text + at, "é", 2);
  VkCommandBuffer all[] = {primary(0), primary(0), only_clear(long_text, 0)};
  begin_label(all[0], "across");
  for (int index = 0; index < 40; index++) labelled_clear(all[0], "many");
  ended(all[0]);
  clear(all[1], 0.5f);
  end_label(all[1]);
  ended(all[1]);
  ((PFN_vkQueueBeginDebugUtilsLabelEXT)vkGetInstanceProcAddr(instance, "vkQueueBeginDebugUtilsLabelEXT"))(
      queue, INFO(VkDebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, .pLabelName = "queue"));
  for (int round = 0; round < 5; round++) submit_and_wait(3, all);
  ((PFN_vkQueueEndDebugUtilsLabelEXT)vkGetInstanceProcAddr(instance, "vkQueueEndDebugUtilsLabelEXT"))(queue);
}

static void begin_rendering(VkCommandBuffer commands, VkRenderingFlags flags, uint32_t views) {
  vkCmdBeginRendering(
      commands, INFO(VkRenderingInfo, RENDERING_INFO, .flags = flags, .renderArea.extent = {side, side},
                     .layerCount = 1, .viewMask = views, .colorAttachmentCount = 1,
                     .pColorAttachments = INFO(VkRenderingAttachmentInfo, RENDERING_ATTACHMENT_INFO, .imageView = view,
                                               .imageLayout = VK_IMAGE_LAYOUT_GENERAL)));
}

static void labelled_draw(VkCommandBuffer commands, const char* text, float green) {
  begin_label(commands, text);
  vkCmdClearAttachments(commands, 1, &(VkClearAttachment){VK_IMAGE_ASPECT_COLOR_BIT, 0, {{{0, green, 0, 1}}}}, 1,
                        &(VkClearRect){{{0, 0}, {side / 2, side / 2}}, 0, 1});
  end_label(commands);
}

static VkCommandBuffer secondary_draw(const char* text, VkCommandBufferUsageFlags flags) {
  VkCommandBuffer commands = new_commands(VK_COMMAND_BUFFER_LEVEL_SECONDARY);
  const void* rendering =
      INFO(VkCommandBufferInheritanceRenderingInfo, COMMAND_BUFFER_INHERITANCE_RENDERING_INFO,
           .colorAttachmentCount = 1, .pColorAttachmentFormats = &FORMAT, .rasterizationSamples = 1);
  CHECK(vkBeginCommandBuffer(
      commands, INFO(VkCommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO,
                     .flags = flags | VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT,
                     .pInheritanceInfo =
                         INFO(VkCommandBufferInheritanceInfo, COMMAND_BUFFER_INHERITANCE_INFO, .pNext = rendering))));
  labelled_draw(commands, text, 0.5f);
  return ended(commands);
}

// A pass with two views, a pass of secondary command buffers, and a pass that a second command buffer resumes.
static void passes(void) {
  VkCommandBuffer first = primary(0), second = primary(0), inner = secondary_draw("secondary", 0);
  clear(first, 1);
  begin_rendering(first, 0, 3);
  for (int index = 0; index < 20; index++) labelled_draw(first, "views", 0.25f);
  vkCmdEndRendering(first);
  begin_label(first, "around");
  begin_rendering(first, VK_RENDERING_CONTENTS_SECONDARY_COMMAND_BUFFERS_BIT, 0);
  vkCmdExecuteCommands(first, 1, &inner);
  vkCmdEndRendering(first);
  end_label(first);
  begin_rendering(first, VK_RENDERING_SUSPENDING_BIT, 0);
  labelled_draw(first, "suspending", 0.75f);
  vkCmdEndRendering(first);
  begin_label(second, "resuming");
  begin_rendering(second, VK_RENDERING_RESUMING_BIT, 0);
  vkCmdEndRendering(second);
  end_label(second);
  VkCommandBufferSubmitInfo both[] = {{VK_STRUCTURE_TYPE_COMMAND_BUFFER_SUBMIT_INFO, NULL, ended(first), 0},
                                      {VK_STRUCTURE_TYPE_COMMAND_BUFFER_SUBMIT_INFO, NULL, ended(second), 0}};
  CHECK(vkQueueSubmit2(
      queue, 1, INFO(VkSubmitInfo2, SUBMIT_INFO_2, .commandBufferInfoCount = 2, .pCommandBufferInfos = both), NULL));
  CHECK(vkQueueWaitIdle(queue));
}

// Labels that cannot be timed, beside one that can.
static void untimed(void) {
  VkCommandBuffer commands = primary(0), twice = only_clear("twice", VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT);
  VkCommandBuffer shared = secondary_draw("shared", VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT);
  labelled_clear(commands, "timed");
  begin_rendering(commands, VK_RENDERING_CONTENTS_SECONDARY_COMMAND_BUFFERS_BIT, 0);
  begin_label(commands, "among");
  vkCmdExecuteCommands(commands, 2, (VkCommandBuffer[]){shared, shared});
  end_label(commands);
  vkCmdEndRendering(commands);
  submit_and_wait(3, (VkCommandBuffer[]){ended(commands), twice, twice});
}

// Submits work that waits for a semaphore, which the host signals only if `is_released`. Its batch lists a mask of
// devices for each command buffer, so none can be added.
static void held_back(int is_released) {
  VkSemaphore semaphore;
  const void* type = INFO(VkSemaphoreTypeCreateInfo, SEMAPHORE_TYPE_CREATE_INFO, .semaphoreType = 1);
  CHECK(vkCreateSemaphore(device, INFO(VkSemaphoreCreateInfo, SEMAPHORE_CREATE_INFO, .pNext = type), NULL, &semaphore));
  VkCommandBuffer early = only_clear("early", 0), late = only_clear("late", 0);
  CHECK(vkQueueSubmit(queue, 1, INFO(VkSubmitInfo, SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &early),
                      fence));
  const void* group =
      INFO(VkDeviceGroupSubmitInfo, DEVICE_GROUP_SUBMIT_INFO, .waitSemaphoreCount = 1, .commandBufferCount = 1,
           .pWaitSemaphoreDeviceIndices = &(uint32_t){0}, .pCommandBufferDeviceMasks = &(uint32_t){1});
  const void* values = INFO(VkTimelineSemaphoreSubmitInfo, TIMELINE_SEMAPHORE_SUBMIT_INFO, .pNext = group,
                            .waitSemaphoreValueCount = 1, .pWaitSemaphoreValues = &(uint64_t){1});
  CHECK(vkQueueSubmit(
      queue, 1,
      INFO(VkSubmitInfo, SUBMIT_INFO, .pNext = values, .waitSemaphoreCount = 1, .pWaitSemaphores = &semaphore,
           .pWaitDstStageMask = &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT}, .commandBufferCount = 1,
           .pCommandBuffers = &late),
      NULL));
  CHECK(vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX));
  CHECK(vkResetFences(device, 1, &fence));
  if (!is_released) _exit(0);
  CHECK(vkSignalSemaphore(device,
                          INFO(VkSemaphoreSignalInfo, SEMAPHORE_SIGNAL_INFO, .semaphore = semaphore, .value = 1)));
  CHECK(vkDeviceWaitIdle(device));
  vkDestroySemaphore(device, semaphore, NULL);
}

// The command buffer is recorded at the start, and submitted for each line of the input.
static void on_demand(void) {
  VkCommandBuffer commands = only_clear("kept", 0);
  for (char line[16]; puts("ready"), fflush(stdout), fgets(line, sizeof line, stdin);) submit_and_wait(1, &commands);
}

int main(int count, char** words) {
  const char* name = count == 2 ? words[1] : "";
  void* features = INFO(VkPhysicalDeviceVulkan11Features, PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .multiview = 1);
  features = INFO(VkPhysicalDeviceVulkan12Features, PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .pNext = features,
                  .timelineSemaphore = 1, .hostQueryReset = !!getenv("HOST_RESET"));
  features = INFO(VkPhysicalDeviceVulkan13Features, PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, .pNext = features,
                  .dynamicRendering = 1, .synchronization2 = 1);
  if (!strcmp(name, "oldest")) {
    // Vulkan 1.0 cannot read the GPU's clock. The program exits without waiting or cleaning up.
    open_device(VK_API_VERSION_1_0, NULL, 64);
    VkCommandBuffer commands = only_clear("last", 0);
    CHECK(vkQueueSubmit(queue, 1,
                        INFO(VkSubmitInfo, SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands), NULL));
    return 0;
  }
  open_device(VK_API_VERSION_1_3, features, 64);
  if (!strcmp(name, "reuse")) reuse();
  if (!strcmp(name, "passes")) passes();
  if (!strcmp(name, "untimed")) untimed();
  if (!strcmp(name, "held") || !strcmp(name, "abandoned")) held_back(name[0] == 'h');
  if (!strcmp(name, "on-demand")) on_demand();
  VkCommandBuffer commands = primary(0);
  copy_to_host(commands);
  submit_and_wait(1, (VkCommandBuffer[]){ended(commands)});
  printf("checksum %u calibration %d reset %d\n", checksum(),
         !!vkGetDeviceProcAddr(device, "vkGetCalibratedTimestampsEXT"),
         !!vkGetDeviceProcAddr(device, "vkResetQueryPoolEXT"));
  close_device();
}
